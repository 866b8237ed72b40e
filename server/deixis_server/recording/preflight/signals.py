"""Detects bad signals: frozen values, lost tracking, and microphones that clip or are dead."""

from collections.abc import Iterator

import numpy as np

from deixis import geometry
from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis.rig import Rig
from deixis.scene import FRAME_KIND
from deixis.streams import Array, StreamDescription, to_full_scale
from deixis_server.recording.live.monitor import Recent, StreamWatch
from deixis_server.session.samples import pose_tracks
from deixis_server.storage.findings import Finding
from deixis_server.storage.streams import BatchInfo

# This is short enough for an alarm within 2 s, and much longer than a blink.
_FAULT_NS = 1300 * MILLISECOND_NS
_CLIPPING_SHOWN_NS = 3 * SECOND_NS
_CLIPPED = 0.999
_CLIPPED_SAMPLES = 3
# A finger that moves less than this is still. Converting a global pose to a parent-relative one
# causes rounding errors of this size.
_STILL = 2e-5
_FROZEN_ADVICE = {
    "skeleton": "Check that Motive tracks it, and is not paused.",
    "rigid_body": "Check that the cameras see it.",
    "gaze": "Check that eye tracking is on and shared, and restart the sender.",
    "finger_curls": "Check the glove. If a still hand does this, set may_rest in the rig file.",
    "face": "Check that face tracking is on and shared, and restart the sender.",
}
_UNTRACKED = {
    "rigid_body": "is not tracked. Check that the cameras see it.",
    "head_pose": "is not tracked. Check the room's light, and that the headset is worn.",
    "gaze": "has no valid eye. Check that the headset is worn and that eye tracking is allowed.",
}


class Signals:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._expected = rig.streams()
        self._gloved: set[tuple[str, str]] = set()
        self._good_batches: dict[str, BatchInfo] = {}

    def findings(self, watch: StreamWatch) -> Iterator[Finding]:
        description = watch.stream.description
        entry = self._expected.get(description.name)
        batches = watch.last(_FAULT_NS)
        # A stream that is younger than the checked time cannot have been faulty for all of it.
        lasting = bool(batches) and batches[0] is not watch.recent[0]
        if description.kind == "audio":
            yield from self._microphones(watch, batches if lasting else [])
        elif lasting and description.continuous and not description.ragged:
            if description.kind == FRAME_KIND or (entry and entry.may_rest):
                return
            if not self._has_good_batch(watch, batches) and (
                fault := _frozen(description, batches)
            ):
                message = f"{description.name} {fault}"
                yield Finding(code="frozen", subject=description.name, message=message)
            elif description.kind == "skeleton":
                yield from self._fingers(watch, batches, bool(entry and entry.gloves))

    def _has_good_batch(self, watch: StreamWatch, batches: list[Recent]) -> bool:
        """Whether a batch is known to be good. One good batch is enough, so few are decoded."""
        known = self._good_batches.get(watch.stream.id)
        if any(each.info is known for each in batches):
            return True
        if _frozen(watch.stream.description, batches[-1:]):
            return False
        self._good_batches[watch.stream.id] = batches[-1].info
        return True

    def _microphones(self, watch: StreamWatch, batches: list[Recent]) -> Iterator[Finding]:
        description, floor_db = watch.stream.description, self._rig.checks.dead_below_dbfs
        if not watch.recent:
            return
        peaks = [_levels(each) for each in watch.last(_CLIPPING_SHOWN_NS)]
        clipped = np.max([counts for counts, _ in peaks], axis=0) >= _CLIPPED_SAMPLES
        loudest = np.max([_levels(each)[1] for each in batches], axis=0) if batches else None
        for channel, speaker in enumerate(description.speakers):
            subject = f"{description.name}#{channel + 1}"
            name = f"{watch.stream.agent}: The microphone of {speaker} (channel {channel + 1})"
            if speaker and clipped[channel]:
                message = f"{name} is clipping. Turn its gain down."
                yield Finding(code="clipping", subject=subject, message=message)
            elif speaker and loudest is not None and loudest[channel] < 10 ** (floor_db / 20):
                message = f"{name} is dead. Check its cable, power, mute switch and gain."
                yield Finding(code="dead_microphone", subject=subject, message=message)

    def _fingers(
        self, watch: StreamWatch, batches: list[Recent], gloves: bool
    ) -> Iterator[Finding]:
        """Find frozen fingers.

        When a glove drops out, Motive moves the body but not its fingers.
        """
        description = watch.stream.description
        for side in ("left", "right"):
            wrist = pose_tracks.bone_row(description, side)
            chains = [] if wrist is None else pose_tracks.finger_chains(description, wrist)
            rows = [row for chain in chains for row in chain]
            if rows and _move(description, batches, rows):
                self._gloved.add((watch.stream.id, side))
            elif gloves or (watch.stream.id, side) in self._gloved:
                fault = "do not move" if rows else "are not streamed"
                yield Finding(
                    code="frozen_fingers",
                    subject=f"{description.name}#{side}",
                    message=f"The {side} fingers of {description.name} {fault}. Check the glove's "
                    "battery, and that Motive has it paired to the skeleton.",
                )


def _levels(batch: Recent) -> tuple[Array, Array]:
    """Return each channel's number of clipped samples, and its level without the DC offset."""
    if batch.levels is None:
        audio = np.ascontiguousarray(to_full_scale(batch.samples.arrays["values"]).T)
        batch.levels = (np.sum(np.abs(audio) >= _CLIPPED, axis=1), audio.std(axis=1))
    return batch.levels


def _frozen(description: StreamDescription, batches: list[Recent]) -> str | None:
    said = (pose_tracks.tracked(description, each.samples.arrays) for each in batches)
    if all(rows is not None and not rows.any() for rows in said):
        return _UNTRACKED[description.kind]
    if description.kind == "gaze" and "valid" in batches[-1].samples.arrays:
        seen = np.concatenate([each.samples.arrays["valid"] for each in batches]).any(axis=0)
        for eye, was_seen in zip(description.items, np.ravel(seen), strict=False):
            if not was_seen:
                return f"has no valid {eye} eye. Check how the headset sits, and the sender."
    last = batches[-1].samples.arrays["values"][-1].tobytes()
    values = (each.samples.arrays["values"] for each in reversed(batches))
    if all(rows.tobytes() == last * len(rows) for rows in values):
        advice = _FROZEN_ADVICE.get(description.kind, "Check the device, and restart its sender.")
        return f"is frozen: its samples arrive, but never change. {advice}"
    return None


def _move(description: StreamDescription, batches: list[Recent], rows: list[int]) -> bool:
    poses = np.stack([each.samples.arrays["values"][-1] for each in batches])
    if description.bone_space == "global":
        poses = geometry.to_parent(poses, geometry.parent_rows(description.bones))
    return bool((np.ptp(np.abs(poses[:, rows, 3:]), axis=0) > _STILL).any())
