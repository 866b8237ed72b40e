"""An import's request and summary.

The hub imports this module, so it must import no file reader.
"""

import re
from pathlib import PurePath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from deixis.errors import BadInputError
from deixis.fields import Frozen, Label, Name, Role, Speaker
from deixis.timecode import Label as TimecodeLabel
from deixis.timecode import parse_rate

Kind = Literal["audio", "motive", "c3d", "transcript", "zip"]

MAX_FILE_BYTES = 50 * 10**9
MAX_FILES = 100

KINDS: dict[str, Kind] = {
    **dict.fromkeys([".wav", ".bwf", ".rf64", ".flac"], "audio"),
    ".csv": "motive",
    ".c3d": "c3d",
    **dict.fromkeys([".json", ".textgrid", ".eaf"], "transcript"),
    ".zip": "zip",
}
_LONGEST_STEM = 50
_FURTHEST_S = 86_400


def _plain_name(name: str) -> str:
    """A file name that any system can store, as close to the user's own as possible."""
    path = PurePath(re.sub(r'[\0-\x1f\x7f<>:"/\\|?*]', "_", name))
    if path.suffix.lower() not in KINDS:
        raise BadInputError(
            f"{path.name[:80]} cannot be imported. A file's name must end in {', '.join(KINDS)}."
        )
    stem = path.stem.strip()
    # A long name loses its middle, because recorders put the track's number at the end.
    half = _LONGEST_STEM // 2
    return (stem if len(stem) <= _LONGEST_STEM else stem[:half] + stem[-half:]) + path.suffix


class ImportFile(Frozen):
    name: Annotated[str, Field(max_length=1000), AfterValidator(_plain_name)]
    size: int = Field(ge=0, description="In bytes")

    @property
    def kind(self) -> Kind:
        return KINDS[PurePath(self.name).suffix.lower()]


class NewImport(Frozen):
    model_config = ConfigDict(extra="forbid")

    files: tuple[ImportFile, ...] = Field(min_length=1, max_length=MAX_FILES)
    session_id: Label | None = Field(default=None, description="By default, a new session")
    name: Name | None = Field(default=None, description="Of a new session; by default a file's")
    at: Label | float | None = Field(
        default=None, description="Seconds or a timecode: where files without timecode begin"
    )
    use_timecode: bool = True
    timecode_rate: Label | None = Field(default=None, description="For files that state no rate")
    timecode_channel: int | None = Field(default=None, ge=1, le=1024)
    speakers: tuple[Speaker | None, ...] = Field(
        default=(), description="For each channel of each audio file, in their order"
    )
    roles: tuple[Role, ...] = Field(
        default=(), max_length=2, description="Of the participants that a new session will have"
    )
    up_axis: Literal["y", "z"] | None = None
    labels: dict[Label, Speaker] = Field(
        default={}, description="A transcript's tier or diarised label, and whose speech it is"
    )
    tiers: tuple[Label, ...] = ()
    corrected: bool = False
    replace: bool = False
    dry_run: bool = Field(default=False, description="Read and place the files, and store nothing")

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        names = [file.name.casefold() for file in self.files]
        for file in self.files:
            if names.count(file.name.casefold()) > 1:
                raise BadInputError(f"Two of the files are called {file.name}. Rename one.")
            if not file.size:
                raise BadInputError(f"{file.name} is empty. Copy it again.")
            if file.size > MAX_FILE_BYTES:
                raise BadInputError(f"{file.name} is over {MAX_FILE_BYTES // 10**9} GB. Split it.")
        if self.session_id is not None and self.name is not None:
            raise BadInputError("--name makes a new session. Give either it or --session.")
        self._check_options({file.kind for file in self.files})
        self.moment()
        if self.timecode_rate:
            parse_rate(self.timecode_rate)
        return self

    def _check_options(self, kinds: set[Kind]) -> None:
        """Refuses an option that fits no file, or the user would believe that it worked."""
        if "zip" in kinds and (
            len(self.files) > 1
            or self.model_dump(exclude_defaults=True).keys() - {"files", "dry_run"}
        ):
            raise BadInputError(
                "A session zip is restored as it is. Give it alone, with no option."
            )
        needs: list[tuple[str, object, str, set[Kind]]] = [
            ("--speakers", self.speakers, "audio files", {"audio"}),
            ("--timecode-channel", self.timecode_channel, "audio files", {"audio"}),
            ("--up-axis", self.up_axis, "mocap files", {"motive", "c3d"}),
            ("--timecode-rate", self.timecode_rate, "WAV and CSV files", {"audio", "motive"}),
            ("--speaker", self.labels, "transcripts", {"transcript"}),
            ("--tier", self.tiers, "transcripts", {"transcript"}),
            ("--corrected", self.corrected, "transcripts", {"transcript"}),
            ("--replace", self.replace, "transcripts", {"transcript"}),
        ]
        for option, given, what, wanted in needs:
            if given and not wanted & kinds:
                raise BadInputError(f"{option} is for {what}, and none is given. See --help.")

    @property
    def new_name(self) -> str:
        return self.name or PurePath(self.files[0].name).stem

    def moment(self) -> int | TimecodeLabel | None:
        """`at` as nanoseconds or as a timecode label."""
        if self.at is None:
            return None
        if isinstance(self.at, str) and ":" in self.at:
            return TimecodeLabel.parse(self.at)
        try:
            if abs(seconds := float(self.at)) <= _FURTHEST_S:
                return round(seconds * 10**9)
        except ValueError:
            pass
        raise BadInputError(
            "--at must be seconds within a day, such as 1.5, or a timecode, such as 10:00:00:00, "
            f"and not {str(self.at)[:40]!r}."
        )


class FileSummary(Frozen):
    name: str
    format: str
    holds: list[str] = Field(description="Its streams, or what its transcript says")
    duration_s: float
    timecode: str | None = Field(default=None, description="The file's first and last timecode")
    placed_by: str | None = Field(default=None, description="Null for a session zip")
    start_s: float | None = Field(default=None, description="Since the session's start")
    error_ms: float | None = Field(default=None, description="The bound; null if unknown")
    drift_ppm: float | None = Field(
        default=None, description="How fast its clock ran against the session's, if measured"
    )
    notes: list[str] = Field(default=[])


class Summary(Frozen):
    session_id: str | None = Field(default=None, description="Null in a dry run")
    name: str | None = None
    take: int | None = None
    changed: bool = Field(default=True, description="False if all of it was there already")
    files: list[FileSummary]
