"""Finds or downloads a Whisper model, and converts it to CTranslate2's format once."""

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
    # Hugging Face and ONNX Runtime send telemetry by default, and read these variables only at
    # import.
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")


def whisper_model_path(model: str, cache: Path | None) -> Path:
    """Return the folder in which the converted model is, or will be."""
    from platformdirs import user_cache_path

    if (Path(model) / "model.bin").is_file():
        return Path(model)
    name = re.sub(r"[^\w.-]+", "--", model)[-60:]
    if Path(model).is_dir():
        name += "-" + hashlib.sha256(bytes(Path(model).resolve())).hexdigest()[:8]
    return (cache or user_cache_path("deixis") / "models") / name


def whisper_folder(model: str, cache: Path | None) -> Path:
    """Return the folder of a model, which is downloaded and converted if it is not cached.

    `model` is a Hugging Face id or a folder, in the format of Transformers or CTranslate2.
    """
    if (folder := whisper_model_path(model, cache)).is_dir():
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
            # Hugging Face's clients and the converter have no common error class.
            except Exception as error:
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
