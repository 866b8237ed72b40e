"""Reads a transcript file as WhisperX, TextGrid or ELAN, according to its extension."""

from pathlib import Path

from deixis.errors import BadInputError
from deixis_server.formats import whisperx
from deixis_server.formats.elan import reader as elan
from deixis_server.formats.textgrid import reader as textgrid
from deixis_server.formats.transcripts.models import Options, ParsedTranscript

_READERS = {".json": whisperx.read, ".textgrid": textgrid.read, ".eaf": elan.read}

# An hour of two speakers' words and phones is about 15 MB.
MAX_BYTES = 50 * 10**6


def read_transcript(path: Path, options: Options) -> ParsedTranscript:
    try:
        if path.suffix.lower() not in _READERS:
            raise BadInputError("A transcript's name ends in .json, .TextGrid or .eaf.")
        if not (size := path.stat().st_size):
            raise BadInputError("It is empty. Copy or save it again.")
        if size > MAX_BYTES:
            raise BadInputError(f"It is over {MAX_BYTES // 10**6} MB. Split it, or remove tiers.")
        return _READERS[path.suffix.lower()](path.read_bytes(), options)
    except OSError as error:
        raise BadInputError(f"Cannot read {path.name}: {error.strerror}.") from error
    except BadInputError as error:
        raise BadInputError(f"{path.name}: {error}") from error
