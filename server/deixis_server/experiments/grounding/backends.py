"""Checks a run's method, and creates the grounder and the text models that it needs."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import cast, get_args

from deixis.errors import BadInputError
from deixis.fields import Frozen
from deixis_server.annotation.language_models.client import Chat
from deixis_server.annotation.language_models.endpoint import SettingNames
from deixis_server.experiments.endpoints import FLAGS, EndpointModel
from deixis_server.experiments.grounding.benchmark import Benchmark
from deixis_server.experiments.grounding.grounders import Grounder
from deixis_server.experiments.grounding.grounders.baselines import Baseline, Cue, scene_objects
from deixis_server.experiments.grounding.grounders.box_formats import Convention
from deixis_server.experiments.grounding.grounders.command import Adapter, CommandGrounder
from deixis_server.experiments.grounding.grounders.detectors import GroundingDino, ObjectDetector
from deixis_server.experiments.grounding.grounders.endpoint import EndpointGrounder
from deixis_server.experiments.grounding.grounders.local import Florence, Kosmos, LocalGrounder
from deixis_server.experiments.grounding.local_models import LocalChat

_LOCAL: dict[str, tuple[type[LocalGrounder], str]] = {
    "grounding-dino": (GroundingDino, "IDEA-Research/grounding-dino-base"),
    "florence-2": (Florence, "florence-community/Florence-2-large"),
    "kosmos-2": (Kosmos, "microsoft/kosmos-2-patch14-224"),
}
_CONVENTIONS: dict[str, Convention] = {
    "qwen2.5-vl": "qwen2.5",
    "ferret": "thousandths",
    "groundinggpt": "padded-fractions",
}
_SERVED, _COMMANDS = ("qwen2.5-vl", "endpoint"), ("ferret", "groundinggpt", "command")
_QWEN = "Qwen/Qwen2.5-VL-7B-Instruct"
_REWRITER_FLAGS = SettingNames(
    "--rewriter-url", "--rewriter", "the variable named by --rewriter-key-variable", "--timeout"
)
_IN_PROCESS = "local:"


class Method(Frozen):
    """The settings that a run's results depend on, besides the benchmark."""

    backend: str
    model: str = ""
    boxes: Convention | None = None
    command: str = ""
    detector: str = ""
    oracle: bool = False
    rewriter: str = ""
    max_tokens: int = 256

    @property
    def cues(self) -> list[Cue]:
        named = set(self.backend.split("+"))
        return [cue for cue in get_args(Cue) if cue in named and named <= set(get_args(Cue))]

    @property
    def title(self) -> str:
        if self.cues:
            among = "the scene's objects (oracle)" if self.oracle else f"{self.detector}'s boxes"
            return f"{' + '.join(self.cues)}, among {among}"
        return self.model or self.backend

    def completed(self) -> "Method":
        """Fill in the back end's default model and box format, and refuse unused options."""
        if self.cues:
            if bool(self.detector) == self.oracle:
                raise BadInputError("A baseline needs either --detector MODEL or --oracle.")
            self._refuse_all_but("detector", "oracle")
            return self
        if self.backend in _LOCAL:
            self._refuse_all_but("model")
            return self.model_copy(update={"model": self.model or _LOCAL[self.backend][1]})
        if self.backend not in (*_SERVED, *_COMMANDS):
            raise BadInputError(
                f"There is no back end {self.backend!r}. Choose "
                f"{', '.join((*_LOCAL, *_SERVED, *_COMMANDS))}, or cues such as words+gaze."
            )
        needed = "model" if self.backend in _SERVED else "command"
        self._refuse_all_but("model", "boxes", needed)
        model = self.model or (_QWEN if self.backend == "qwen2.5-vl" else "")
        boxes = self.boxes or _CONVENTIONS.get(self.backend)
        method = self.model_copy(update={"model": model, "boxes": boxes})
        if not getattr(method, needed).strip():
            raise BadInputError(f"The back end {self.backend} needs --{needed}.")
        if not boxes:
            raise BadInputError(
                f"Say with --boxes how the model writes a box: {', '.join(get_args(Convention))}."
            )
        return method

    def _refuse_all_but(self, *used: str) -> None:
        for name in ("model", "boxes", "command", "detector", "oracle"):
            if getattr(self, name) and name not in used:
                raise BadInputError(f"The back end {self.backend} takes no --{name}. Leave it out.")

    def check_fits(self, benchmark: Benchmark) -> None:
        """Refuse a baseline whose cues the benchmark lacks. Its score of 0 would mislead."""
        questions = [each.question for each in benchmark.items]
        has = {
            "gaze": any(each.gaze for each in questions),
            "pointing": any(each.pointing for each in questions),
        }
        if self.oracle and not any(each.objects for each in questions):
            lacking = "visible objects"
        elif self.cues and not any(has.get(cue, True) for cue in self.cues):
            lacking = " or ".join(self.cues)
        else:
            return
        raise BadInputError(
            f"These references have no {lacking}, which this baseline needs. Use a release."
        )


@dataclass(frozen=True)
class ModelAccess:
    """How to reach the models. These settings may change when a run is resumed."""

    cache: Path
    url: str | None = None
    key_variable: str | None = None
    rewriter_url: str | None = None
    rewriter_key_variable: str | None = None
    device: str | None = None
    timeout_s: float = 120

    def text_model(self, name: str) -> Chat:
        if name.startswith(_IN_PROCESS):
            return LocalChat(name.removeprefix(_IN_PROCESS), self.device, self.cache)
        return self._served(name, self.url, self.key_variable, FLAGS)

    def rewriter(self, name: str) -> Chat:
        if name.startswith(_IN_PROCESS) or not (self.rewriter_url or self.rewriter_key_variable):
            return self.text_model(name)
        url = self.rewriter_url or self.url
        return self._served(name, url, self.rewriter_key_variable, _REWRITER_FLAGS)

    @contextmanager
    def grounder(self, method: Method, log: Path) -> Iterator[Grounder]:
        convention = cast(Convention, method.boxes)
        if method.oracle:
            yield Baseline(method.cues, scene_objects)
        elif method.cues:
            yield Baseline(
                method.cues, ObjectDetector(method.detector, self.device, self.cache).candidates
            )
        elif method.backend in _LOCAL:
            yield _LOCAL[method.backend][0](method.model, self.device, self.cache)
        elif method.backend in _SERVED:
            model = self._served(method.model, self.url, self.key_variable, FLAGS)
            yield EndpointGrounder(model, convention, method.max_tokens)
        else:
            with closing(Adapter(method.command, log, self.timeout_s)) as adapter:
                yield CommandGrounder(adapter, convention, self.cache, method.backend != "command")

    def _served(
        self, name: str, url: str | None, variable: str | None, names: SettingNames
    ) -> Chat:
        served = EndpointModel(model=name, url=url, key_variable=variable, timeout_s=self.timeout_s)
        return served.connect(self.cache, names)
