"""`deixis timecode read` and `deixis timecode write`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deixis.errors import BadInputError, NotFoundError, first_line

if TYPE_CHECKING:
    from deixis.ltc.files import LtcFileTrack

app = typer.Typer(help="Read and write linear timecode (LTC) in audio files.", no_args_is_help=True)


@app.command()
def read(
    file: Annotated[Path, typer.Argument(help="WAV, BWF, FLAC or another audio file.")],
    channel: Annotated[
        int | None,
        typer.Option(help="The channel, counted from 1.", show_default="the one with timecode"),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every frame, as JSON.")] = False,
) -> None:
    """Print the timecode in an audio file, and the samples at which it starts."""
    from rich.console import Console
    from rich.progress import Progress

    from deixis.ltc.files import read_track

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Reading", total=1)
        track = read_track(file, channel, lambda done: progress.update(bar, completed=done))
    if track.other_channels:
        typer.echo(
            f"There is LTC on channel {track.other_channels[0]} too; see --channel.", err=True
        )
    if as_json:
        typer.echo(json.dumps(_as_json(track)))
    elif track.frames:
        _show(track)
    if not track.frames:
        where, advice = ("any channel", "Check that LTC was recorded, at the file's own speed")
        if channel:
            where, advice = f"channel {channel}", "Leave out --channel to search them all"
        raise NotFoundError(f"There is no LTC on {where} of {file}. {advice}.")


def _as_json(track: "LtcFileTrack") -> dict[str, object]:
    head = {"channel": track.channel, "sample_rate": track.sample_rate_hz}
    if not track.frames:
        return {"rate": None, "drop_frame": False, **head, "frames": []}
    label, fraction = track.start()
    return {
        "rate": str(track.rate.fps),
        "drop_frame": track.rate.drop_frame,
        **head,
        "start": {"timecode": track.frames[0].rate.show(label), "fraction": round(fraction, 4)},
        "stretches": [
            {"first": a.timecode, "last": b.timecode, "sample": a.sample, "rate": str(b.rate.fps)}
            for a, b in track.stretches()
        ],
        "frames": [
            {"timecode": each.timecode, "sample": each.sample, "user_bits": f"{each.user_bits:08x}"}
            for each in track.frames
        ],
    }


def _show(track: "LtcFileTrack") -> None:
    label, fraction = track.start()
    typer.echo(f"Channel {track.channel}: {len(track.frames)} frames")
    typer.echo(f"Sample 0 is at {track.frames[0].rate.show(label)} + {fraction:.3f} frames")
    for first, last in track.stretches():
        typer.echo(
            f"{first.timecode} to {last.timecode} at {last.rate} fps, from sample {first.sample} "
            f"({first.sample / track.sample_rate_hz:.3f} s), user bits {first.user_bits:08x}"
        )


@app.command()
def write(
    file: Annotated[Path, typer.Argument(help="A new WAV file.")],
    start: Annotated[str, typer.Option(help="The frame at sample 0.")] = "00:00:00:00",
    rate: Annotated[str, typer.Option(help="23.976, 24, 25, 29.97, 29.97df or 30.")] = "25",
    seconds: Annotated[float, typer.Option(min=0.001, max=6 * 3600)] = 60,
    sample_rate: Annotated[int, typer.Option(min=16_000, max=96_000)] = 48_000,
    user_bits: Annotated[str, typer.Option(help="Up to 8 hex digits.")] = "0",
) -> None:
    """Write LTC at -12 dBFS, to try a rig's wiring without a generator."""
    import re

    import soundfile
    from rich.console import Console
    from rich.progress import track

    from deixis.ltc.encoder import LtcEncoder
    from deixis.timecode import Label, parse_rate

    speed, label = parse_rate(rate), Label.parse(start)
    if not speed.has(label):
        raise BadInputError(f"Timecode at {speed} has no frame {start}.")
    if ";" in start and not speed.drop_frame:
        raise BadInputError(f"{start} is a drop-frame label. Use --rate 29.97df, or write a colon.")
    if file.suffix.lower() != ".wav":
        raise BadInputError(f"Only WAV is written. Name it {file.stem}.wav.")
    if not re.fullmatch("[0-9a-fA-F]{1,8}", user_bits) or not seconds > 0:
        raise BadInputError("Give --user-bits as up to 8 hex digits, and --seconds as a number.")
    encoder, count = (
        LtcEncoder(speed, label, sample_rate, int(user_bits, 16)),
        round(seconds * sample_rate),
    )
    console = Console(stderr=True)
    try:
        with (
            file.open("xb") as raw,
            soundfile.SoundFile(raw, "w", sample_rate, 1, format="WAV") as wav,
        ):
            firsts = range(0, count, sample_rate)
            for first in track(firsts, "Writing", console=console, disable=not console.is_terminal):
                wav.write(encoder.render(first, min(sample_rate, count - first)))
    except OSError as error:
        raise BadInputError(f"Cannot write {file} ({first_line(error)}). Name another.") from error
