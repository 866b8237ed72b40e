"""Loads and runs models in this process, with the `transformers` library."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from deixis.errors import UnavailableError, first_line
from deixis_server.annotation.language_models.cache import ReplyCache
from deixis_server.annotation.language_models.client import Message
from deixis_server.annotation.language_models.replies import ModelReply


class LocalModel(ABC):
    """A model that loads at its first use, so a run with only cached replies needs no weights."""

    def __init__(self, name: str, device: str | None) -> None:
        self.name, self._device = name, device
        self._lock = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None

    @abstractmethod
    def classes(self, config: Any) -> tuple[str, str]:
        """Return the names of the `transformers` classes of the model and its processor."""

    @contextmanager
    def using(self) -> Iterator[tuple[Any, Any]]:
        """Yield the model and its processor, to one thread at a time."""
        if not (find_spec("torch") and find_spec("transformers")):
            raise UnavailableError(
                f"{self.name} needs transformers. In the Deixis folder, run: "
                'pip install ".[grounding]" -c constraints.txt'
            )
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        with self._lock:
            import torch

            self._loaded = self._loaded or self._load()
            try:
                with torch.inference_mode():
                    yield self._loaded
            except torch.OutOfMemoryError as error:
                raise UnavailableError(
                    f"{self.name} does not fit the GPU's memory. Free some, or use --device cpu."
                ) from error

    def _load(self) -> tuple[Any, Any]:
        import torch
        import transformers

        device = self._device or torch.accelerator.current_accelerator(True) or "cpu"
        try:
            names = self.classes(transformers.AutoConfig.from_pretrained(self.name))
            model_class, processor_class = (getattr(transformers, name) for name in names)
            model = model_class.from_pretrained(self.name, dtype=torch.float32)
            return model.to(device).eval(), processor_class.from_pretrained(self.name)
        except ImportError as error:
            raise UnavailableError(
                f"Cannot load {self.name}: {' '.join(str(error).split())}"
            ) from error
        # Hugging Face's client, torch and the models have no common error class.
        except Exception as error:
            raise UnavailableError(
                f"Cannot load {self.name} on {device}: {first_line(error).rstrip('.')}. Check its "
                "id and the internet connection, or name a folder that holds it."
            ) from error


class LocalChat(LocalModel):
    """A local text model: a chat model, or a text-to-text model such as flan-t5."""

    def __init__(self, name: str, device: str | None, cache: Path) -> None:
        super().__init__(name, device)
        self._cache = ReplyCache(cache)

    def classes(self, config: Any) -> tuple[str, str]:
        kind = "Seq2SeqLM" if config.is_encoder_decoder else "CausalLM"
        return f"AutoModelFor{kind}", "AutoTokenizer"

    def complete(self, messages: Sequence[Message], **options: Any) -> ModelReply:
        request = {"model": self.name, "messages": list(messages)}
        return self._cache.reply(request, lambda: self._generate(messages))

    def _generate(self, messages: Sequence[Message], max_tokens: int = 48) -> ModelReply:
        with self.using() as (model, tokenizer):
            if tokenizer.chat_template:
                inputs = tokenizer.apply_chat_template(
                    messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"
                )
            else:
                inputs = tokenizer("\n".join(m["content"] for m in messages), return_tensors="pt")
            prompt_tokens = inputs["input_ids"].shape[1]
            (tokens,) = model.generate(
                **inputs.to(model.device), max_new_tokens=max_tokens, do_sample=False
            )
            tokens = tokens[1 if model.config.is_encoder_decoder else prompt_tokens :]
            return ModelReply(
                text=tokenizer.decode(tokens, skip_special_tokens=True),
                cut_off=len(tokens) == max_tokens,
                prompt_tokens=prompt_tokens,
                reply_tokens=len(tokens),
            )
