"""`deixis transcribe` and `deixis align`."""

from pathlib import Path
from typing import Annotated

import typer

from deixis.errors import BadInputError
from deixis_server.settings import load_settings


def transcribe(
    audio: Annotated[Path, typer.Argument(help="WAV, FLAC, Ogg or MP3.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with word times.")] = False,
    channel: Annotated[
        int | None, typer.Option(help="The channel, counted from 1.", show_default="each in turn")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(help="A Whisper id or folder.", show_default="openai/whisper-small"),
    ] = None,
    language: Annotated[str | None, typer.Option(show_default="en")] = None,
    prompt: Annotated[
        str | None, typer.Option(help="A sample of the style to write in.", show_default="verbatim")
    ] = None,
    glossary: Annotated[
        Path | None, typer.Option(help="A text file of names and terms to expect, one a line.")
    ] = None,
    keep_bleed: Annotated[
        bool, typer.Option("--keep-bleed", help="Do not remove bleed between the microphones.")
    ] = False,
) -> None:
    """Transcribe an audio file in the same way as a session."""
    from rich.console import Console
    from rich.progress import Progress

    from deixis_server.annotation.speech import file_transcription
    from deixis_server.annotation.speech.transcriber import Transcriber

    settings = load_settings(
        whisper_model=model, language=language, prompt=prompt, glossary=glossary
    )
    channels = file_transcription.read_with_neighbours(audio, channel)
    transcriber = Transcriber(settings)
    with Progress(console=Console(stderr=True), redirect_stdout=False) as progress:
        bar = progress.add_task("Transcribing", total=1)
        result = file_transcription.transcribe(
            channels,
            transcriber,
            lambda done: progress.update(bar, completed=done),
            channel,
            keep_bleed,
        )
        progress.update(bar, completed=1)
    for warning in result.warnings:
        typer.echo(warning, err=True)
    if as_json:
        typer.echo(result.model_dump_json(ensure_ascii=True))
        return
    for segment in result.segments:
        speaker = f"channel {segment.channel}  " if len(channels) > 1 and not channel else ""
        flags = f"  ({', '.join(segment.flags)})" if segment.flags else ""
        typer.echo(f"{segment.start:8.2f} {segment.end:8.2f}  {speaker}{segment.text}{flags}")
    if not result.segments:
        typer.echo("No speech was found.", err=True)


def align(
    audio: Annotated[Path, typer.Argument(help="WAV, FLAC, Ogg or MP3.")],
    textfile: Annotated[Path, typer.Argument(help="What is said in it, as plain text.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    channel: Annotated[
        int | None,
        typer.Option(help="The channel, counted from 1.", show_default="all that hold speech"),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            help="A CTC model's id or folder.", show_default="facebook/wav2vec2-base-960h"
        ),
    ] = None,
    language: Annotated[str | None, typer.Option(show_default="en")] = None,
) -> None:
    """Give each word of a text its time in a file."""
    from deixis_server.annotation.speech import file_alignment, file_transcription
    from deixis_server.annotation.speech.aligner import Aligner
    from deixis_server.annotation.speech.text_files import read_text

    settings = load_settings(aligner_model=model, language=language)
    text = read_text(textfile)
    if not text.split():
        raise BadInputError(f"{textfile} is empty. Write in it what is said in {audio}.")
    channels = list(file_transcription.read_channels(audio, channel).values())
    if not len(channels[0]):
        raise BadInputError(f"{audio} holds no samples. Check how it was exported.")
    result = file_alignment.align(file_alignment.mix_speech(channels), text, Aligner(settings))
    for warning in result.warnings:
        typer.echo(warning, err=True)
    if as_json:
        typer.echo(result.model_dump_json(ensure_ascii=True))
        return
    for word in (word for segment in result.segments for word in segment.words):
        typer.echo(
            f"{word.start:8.3f} {word.end:8.3f}  {word.word}" + "  (estimated)" * word.estimated
        )
