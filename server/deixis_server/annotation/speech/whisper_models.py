"""Finds a Whisper model in CTranslate2's format, converting it once if need be."""

import hashlib
import json
import logging
import os
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from deixis.errors import UnavailableError, first_line

log = logging.getLogger(__name__)

_LIBRARIES = ("faster_whisper", "silero_vad", "soxr", "torch", "transformers", "platformdirs")


def require_speech_extra() -> None:
    if not all(map(find_spec, _LIBRARIES)):
        raise UnavailableError(
            "Speech recognition is not installed. In the Deixis folder, run: "
            'pip install ".[speech]" -c constraints.txt'
        )
    # Both report to their makers by default, and read these only as they load.
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")


def whisper_place(model: str, cache: Path | None) -> Path:
    """Where the model lies, or will once it is converted."""
    from platformdirs import user_cache_path

    if (Path(model) / "model.bin").is_file():
        return Path(model)
    name = re.sub(r"[^\w.-]+", "--", model)[-60:]
    if Path(model).is_dir():
        name += "-" + hashlib.sha256(bytes(Path(model).resolve())).hexdigest()[:8]
    return (cache or user_cache_path("deixis") / "models") / name


def whisper_folder(model: str, cache: Path | None) -> Path:
    """`model` is a Hugging Face id or a folder, in Transformers' format or CTranslate2's.

    Once a model is in the cache, the network is not touched again.
    """
    if (folder := whisper_place(model, cache)).is_dir():
        return folder
    cache, name = folder.parent, folder.name
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / f"{name}.lock"):
        if not folder.is_dir():
            log.info("Fetching and converting %s. This is done once, into %s.", model, folder)
            partial = cache / f"{name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            try:
                _fetch(model, partial)
            except Exception as error:  # The hub's clients and the converter share no base class.
                raise UnavailableError(
                    f"Cannot get the Whisper model {model}: {first_line(error)} Check the id and "
                    "the internet connection, or set DEIXIS_WHISPER_MODEL to a model's folder."
                ) from error
            partial.rename(folder)
    return folder


def _fetch(model: str, target: Path) -> None:
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import download_model
    from huggingface_hub import hf_hub_download

    local = Path(model).is_dir()
    config = Path(model, "config.json") if local else Path(hf_hub_download(model, "config.json"))
    if "model_type" in json.loads(config.read_bytes()):
        copied = ["tokenizer.json", "preprocessor_config.json"]
        TransformersConverter(model, copy_files=copied).convert(str(target), quantization="int8")
    else:
        download_model(model, output_dir=str(target))
