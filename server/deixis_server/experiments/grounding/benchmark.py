"""Selects the benchmark's references from a release or annotation file, with their true boxes."""

import hashlib
import json
import random
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from pydantic import Field

from deixis.errors import BadInputError, NotFoundError
from deixis.fields import Frozen
from deixis_server.annotation.references.phrases.lexicon import look_up
from deixis_server.annotation.references.referents.lexicon import words_of
from deixis_server.experiments.grounding import questions
from deixis_server.experiments.grounding.boxes import Box, Size, mask_box
from deixis_server.experiments.grounding.entries import Entry, Subset, read_entries
from deixis_server.experiments.parallel import Progress, quietly
from deixis_server.experiments.user_files import opened_picture

SUBSETS: tuple[Subset, ...] = get_args(Subset)

_NO_THING = {"@deictic", "@place", "@room", "@abstract", "@attribute", "@time"}


class ReferenceFilter(Frozen):
    split: str | None = None
    speaker: str | None = None
    pronominals: int | None = Field(default=None, ge=0)
    limit: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0)


class BenchmarkSample(Frozen):
    """Identifies the references of a run or a study, so that they can be selected again."""

    selection: ReferenceFilter
    benchmark_sha256: str


@dataclass(frozen=True)
class Item:
    """One reference. `subset` is None for a partitive that names a place or nothing concrete."""

    key: str
    subset: Subset | None
    recording: str
    question: questions.Question
    box: Box
    size: Size
    referent: str
    verified: bool
    unfit: bool = False


@dataclass(frozen=True)
class Benchmark:
    items: list[Item]
    left_out: dict[str, int]
    keys: frozenset[str]
    selection: ReferenceFilter

    @property
    def sample(self) -> BenchmarkSample:
        """The hash covers only what results depend on, so it is equal for a copy of the folder."""
        facts = [
            (each.key, each.box, each.size, each.question.said, each.question.history)
            for each in self.items
        ]
        digest = hashlib.sha256(json.dumps(facts).encode()).hexdigest()
        return BenchmarkSample(selection=self.selection, benchmark_sha256=digest)

    def check_pictures(self) -> None:
        """Check the pictures before any model is paid for. Scoring alone reads only the masks."""
        for each in self.items:
            if not each.question.phrase.strip():
                raise BadInputError(f"Entry {each.key!r} has no phrase. Give it one.")
        _require(each.question.picture for each in self.items)
        for each in self.items:
            with opened_picture(each.question.picture) as picture:
                size = picture.size
            if size != each.size:
                raise BadInputError(
                    f"{each.question.picture} is {size[0]}x{size[1]}, but its mask is "
                    f"{each.size[0]}x{each.size[1]}. Make them the same size."
                )


class BenchmarkSource:
    """`path` is a release's folder or an annotation file. Images are in `root`, or beside it."""

    def __init__(self, path: Path, root: Path | None = None, progress: Progress = quietly) -> None:
        self.path = path / "annotations.json" if path.is_dir() else path
        self.name = self.path.resolve().parent.name if path.is_dir() else path.name
        self._root, self._progress = root or self.path.parent, progress
        self._entries = read_entries(self.path)
        self._contexts = questions.contexts(self._entries)
        self._masks: dict[Path, tuple[Box | None, Size]] = {}

    def select(self, selection: ReferenceFilter) -> Benchmark:
        left_out = Counter[str]()
        entries = {}
        for key, entry in self._entries.items():
            if cause := _cause_to_leave(entry, selection):
                left_out[cause] += 1
            else:
                entries[key] = entry
        _require(self._image(each.image_paths.mask) for each in entries.values())
        items = []
        for done, (key, entry) in enumerate(entries.items()):
            if self._image(entry.image_paths.mask) not in self._masks:
                self._progress(done / len(entries), "")
            if item := self._item(key, entry):
                items.append(item)
            else:
                left_out["not in view"] += 1
        kept = _sampled(items, selection)
        left_out["not sampled"] = len(items) - len(kept)
        if not kept:
            raise BadInputError(
                f"{self.path} has no single, visible reference to take. "
                f"{describe_left_out(+left_out) or 'It is empty.'}"
            )
        return Benchmark(kept, dict(+left_out), frozenset(self._entries), selection)

    def again(self, sample: BenchmarkSample, folder: Path) -> Benchmark:
        benchmark = self.select(sample.selection)
        if benchmark.sample.benchmark_sha256 != sample.benchmark_sha256:
            raise BadInputError(
                f"{folder} was made of other references than those in {self.path}. Name the "
                "benchmark that it was made of."
            )
        return benchmark

    def _image(self, name: str) -> Path:
        return self._root / name.replace("\\", "/")

    def _item(self, key: str, entry: Entry) -> Item | None:
        if (path := self._image(entry.image_paths.mask)) not in self._masks:
            with opened_picture(path) as mask:
                self._masks[path] = mask_box(mask), mask.size
        box, size = self._masks[path]
        if box is None:
            return None
        picture = self._image(entry.image_paths.color)
        is_vague = entry.ref_type == "partitive" and names_no_thing(entry.phrase)
        return Item(
            key=key,
            subset=None if is_vague else entry.ref_type,
            recording=entry.recording_id,
            question=questions.question(entry, picture, self._contexts[key]),
            box=box,
            size=size,
            referent=entry.object_name or " ".join(words_of(entry.object_id)),
            verified=entry.state == "verified",
            unfit=entry.unfit,
        )


def describe_left_out(left_out: Mapping[str, int]) -> str:
    causes = ", ".join(f"{count} {cause}" for cause, count in left_out.items())
    return causes and f"Left out: {causes}."


def names_no_thing(phrase: str) -> bool:
    """Whether a phrase names nothing concrete, such as "over there" or "the colour".

    "The corner of the table" and "the one there" are concrete.
    """
    classes = [look_up(word) for word in words_of(phrase.lower())]
    concrete = {"@thing", "@picture", "@part", "@depicted", "@material", "one", "ones"}
    return any(each & _NO_THING for each in classes) and not any(
        each & concrete and not each & _NO_THING for each in classes
    )


def _cause_to_leave(entry: Entry, selection: ReferenceFilter) -> str:
    if selection.split not in (None, entry.split):
        return "of another split"
    if selection.speaker not in (None, entry.speaker):
        return "of another speaker"
    return "of several objects" if entry.plurality == "multiple" else ""


def _sampled(items: list[Item], selection: ReferenceFilter) -> list[Item]:
    order = random.Random(selection.seed).sample(items, len(items))
    pronominal = [each.key for each in order if each.subset == "pronominal"]
    spare = set(pronominal) - set(pronominal[: selection.pronominals])
    kept = set([each.key for each in order if each.key not in spare][: selection.limit])
    return [each for each in items if each.key in kept]


def _require(paths: Iterable[Path]) -> None:
    if missing := [path for path in dict.fromkeys(paths) if not path.is_file()]:
        more = f", and so are {len(missing) - 1} more" if missing[1:] else ""
        raise NotFoundError(
            f"The image {missing[0]} is missing{more}. Put it back, or give the folder that the "
            "paths start from with --images."
        )
