"""What the benchmark's commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from deixis_server.cli.connection import showing

if TYPE_CHECKING:
    from deixis_server.experiments.grounding.benchmark import BenchmarkSource
    from deixis_server.experiments.grounding.questions import Condition

Context = Literal["both", "with", "without"]

BenchmarkPath = Annotated[
    Path,
    typer.Argument(metavar="BENCHMARK", help="A release's folder, or a file in MM-Conv's schema."),
]
Images = Annotated[
    Path | None, typer.Option(help="Where the images' paths start, if not beside the file.")
]
Split = Annotated[str | None, typer.Option(help="Only this split, such as test.")]
Speaker = Annotated[str | None, typer.Option(help="Only this speaker, such as main.")]
Pronominals = Annotated[int | None, typer.Option(min=0, help="Sample this many pronominals.")]
Limit = Annotated[int | None, typer.Option(min=1, help="Sample this many references.")]
Seed = Annotated[int, typer.Option(min=0, help="The seed for random sampling.")]

CONDITIONS: "dict[Context, tuple[Condition, ...]]" = {
    "both": ("no_context", "context"),
    "with": ("context",),
    "without": ("no_context",),
}


@contextmanager
def reading(path: Path, images: Path | None) -> Iterator["BenchmarkSource"]:
    """Open a benchmark. Select references inside the block, since that reads the masks."""
    from deixis_server.experiments.grounding.benchmark import BenchmarkSource

    with showing("Reading masks") as progress:
        yield BenchmarkSource(path, images, progress)
