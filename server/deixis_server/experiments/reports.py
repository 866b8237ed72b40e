"""Writes an experiment's report: one self-contained HTML page, and its figures as CSV."""

import base64
import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from PIL import Image

import deixis
from deixis_server.experiments.bootstrap import Interval
from deixis_server.experiments.run_folders import save, to_csv
from deixis_server.experiments.user_files import encoded

Record = Mapping[str, Any]

# The Okabe-Ito palette, whose colours colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler("color", COLOURS),
}


class ReportCell(NamedTuple):
    text: str
    small: str = ""

    def __str__(self) -> str:
        return f"{self.text} ({self.small})" if self.small else self.text


class Row(NamedTuple):
    """The first `ReportTable.naming` cells are labels, and the rest are numbers."""

    cells: Sequence[str | ReportCell]
    published: bool = False


@dataclass
class ReportTable:
    columns: Sequence[str]
    rows: Sequence[Row]
    naming: int = 1


@dataclass
class Plot:
    description: str
    url: str = ""


@dataclass
class Card:
    """A picture with lines of text. Each line is a label and parts; odd parts are highlighted."""

    title: str
    url: str
    lines: Sequence[tuple[str, Sequence[str]]]


@dataclass
class Gallery:
    title: str
    cards: Sequence[Card]
    wide: bool = False


Block = str | ReportTable | Plot | Gallery


@dataclass
class Report:
    title: str
    sections: dict[str, list[Block]] = field(default_factory=dict)
    sheets: dict[str, Sequence[Record]] = field(default_factory=dict)

    def write(self, folder: Path) -> Path:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader(str(__package__), "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
        )
        page = templates.get_template("report.html").render(report=self, version=deixis.__version__)
        save(folder / "report.html", page)
        for name, records in self.sheets.items():
            if records:
                save(folder / f"{name}.csv", to_csv(records))
        return folder / "report.html"


def flat(figures: Record) -> dict[str, Any]:
    """Flatten figures for CSV: each of the `intervals` becomes two columns."""
    own = {name: value for name, value in figures.items() if name != "intervals"}
    for name, ends in figures.get("intervals", {}).items():
        own[f"{name}_low"], own[f"{name}_high"] = ends or (None, None)
    return own


def number(value: float | None, digits: int = 2) -> str:
    return "\N{EN DASH}" if value is None else f"{value:.{digits}f}"


def percent(share: float | None, interval: Interval | None = None) -> ReportCell:
    small = " to ".join(f"{100 * end:.1f}" for end in interval or ())
    return ReportCell(number(None if share is None else 100 * share, 1), small)


def picture_url(picture: Image.Image, kind: str = "JPEG") -> str:
    return _data_url(encoded(picture, kind), kind)


def _data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind.lower()};base64,{base64.b64encode(content).decode()}"


@contextmanager
def drawing(plot: Plot, width_in: float, height_in: float) -> Iterator[Figure]:
    """Yield a figure to draw on, which then becomes the plot's picture."""
    with matplotlib.rc_context(matplotlib.rcParamsDefault | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield (figure := Figure((width_in, min(height_in, 100)), layout="constrained"))
        figure.savefig(file := io.BytesIO(), format="png", dpi=150, metadata={"Software": None})
    plot.url = _data_url(file.getvalue(), "png")


def bars(
    description: str, panels: Mapping[str, Mapping[str, tuple[float | None, Interval | None]]]
) -> Plot:
    """Plot shares with their intervals: a panel for each key, and a bar for each name in it."""
    names = list(dict.fromkeys(name for panel in panels.values() for name in panel))
    labels = [textwrap.fill(name, 45, max_lines=3) for name in names]
    row_in = 0.14 * (2 + max(each.count("\n") for each in labels))
    with drawing(plot := Plot(description), 10, 1 + row_in * len(names)) as figure:
        figure.suptitle(description)
        row_of_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for axes, (title, panel) in zip(row_of_axes, panels.items(), strict=True):
            for row, name in enumerate(names):
                share, ends = panel.get(name, (None, None))
                if share is not None:
                    axes.barh(row, 100 * share, color=COLOURS[0], height=0.6)
                if ends:
                    axes.hlines(row, 100 * ends[0], 100 * ends[1], color="black", linewidth=1)
            axes.set(xlim=(0, 100), ylim=(len(names) - 0.4, -0.6), title=title)
            axes.set_yticks(range(len(names)), labels)
    return plot
