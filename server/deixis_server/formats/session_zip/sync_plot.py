"""The sync report as a picture: what each stream covers, its error bound, and its drift."""

import io
import threading
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis_server.session.sync.models import StreamTimeline, Timeline
from deixis_server.session.sync_report import placement, segments_in_session

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = {
    "device_clock": "#1b9e77",
    "timecode": "#3b78c2",
    "arrival": "#e6ab02",
    "wall_time": "#999999",
    "gap": "#d7191c",
}
# These appear in the legend only if a stream uses them.
_OF_FILES = {"file": "#66a61e", "stated": "#a6761d"}
_COLOURS |= _OF_FILES
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "deixis",
    "text.parse_math": False,
    "font.size": 9,
}
# Matplotlib's settings are global.
_DRAWING = threading.Lock()


def sync_plot(timeline: Timeline) -> bytes:
    """Returns the plot as SVG."""
    # Imported here, because matplotlib costs the hub a second and tens of megabytes.
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    streams = [stream for stream in timeline.streams if stream.description.continuous]
    rows_in = 0.5 + 0.22 * len(streams)
    with _DRAWING, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # A missing glyph does not matter, because the viewer's own fonts draw the text.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((11, rows_in + 3.2), layout="constrained")
        (cover, bounds), (drift, key) = figure.subplots(
            2, 2, width_ratios=(3, 1), height_ratios=(rows_in, 2.2)
        )
        for row, stream in enumerate(streams):
            _draw_cover(cover, row, stream, timeline.duration_ns)
            _draw_bound(bounds, row, stream, timeline.duration_ns)
        names = [_printable(stream.description.name) for stream in streams]
        rows = (max(1, len(streams)) - 0.5, -0.5)
        seconds = (0, max(timeline.duration_ns / SECOND_NS, 1e-3))
        cover.set(yticks=range(len(names)), yticklabels=names, ylim=rows, xlim=seconds)
        cover.set_title("Samples, by how they were placed. ▼ marks a clock's break", loc="left")
        bounds.set(xscale="log", xlim=(0.01, 100_000), yticks=[], ylim=rows)
        bounds.set_xticks([0.01, 0.1, 1, 10, 100], ["0.01", "0.1", "1", "10", "100"])
        bounds.set_title("Error bound, ms", loc="left")
        _draw_drift(drift, streams, timeline.duration_ns)
        drift.set(xlim=seconds, xlabel="Seconds since Start")
        drift.set_title("How far counting at the nominal rate would be off, ms", loc="left")
        key.axis("off")
        unused = _OF_FILES.keys() - {
            segment.method for each in streams for segment in each.clock_segments
        }
        keyed = {name: colour for name, colour in _COLOURS.items() if name not in unused}
        patches = [Patch(color=c, label=name.replace("_", " ")) for name, c in keyed.items()]
        key.legend(handles=patches, loc="upper left", frameon=False, title="? : unknown latency")
        figure.savefig(picture := io.BytesIO(), format="svg", metadata={"Date": None})
    return picture.getvalue()


def _printable(name: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in name)[:50]


def _draw_cover(axes: "Axes", row: int, stream: StreamTimeline, duration_ns: int) -> None:
    def bars(intervals_ns: list[tuple[int, int]], colour: str, edge: float) -> None:
        widths = [(start / SECOND_NS, (end - start) / SECOND_NS) for start, end in intervals_ns]
        axes.broken_barh(widths, (row - 0.35, 0.7), color=colour, linewidth=edge)

    segments = segments_in_session(stream, duration_ns)
    for method in sorted({segment.method for segment in segments}):
        bars([p.extent_ns for p in segments if p.method == method], _COLOURS[method], 0)
    # The outline keeps a single lost frame visible in an hour.
    bars([(gap.start_ns, gap.end_ns) for gap in stream.gaps], _COLOURS["gap"], 1)
    breaks_s = np.array(stream.clock_breaks_ns) / SECOND_NS
    axes.plot(breaks_s, np.full(len(breaks_s), row), "kv", markersize=5)


def _draw_bound(axes: "Axes", row: int, stream: StreamTimeline, duration_ns: int) -> None:
    if not (placed := placement(stream, duration_ns)):
        return
    error_ns = placed.error_without_latency_ns
    error_ms = max(0.011, (error_ns or 0) / MILLISECOND_NS)
    axes.barh(row, error_ms, 0.7, color=_COLOURS[placed.method])
    text = "unknown" if error_ns is None else f"{error_ms:.2f}{' + ?' * (not placed.latency_known)}"
    axes.text(min(error_ms, 1000) * 1.2, row, text, va="center")


def _draw_drift(axes: "Axes", streams: list[StreamTimeline], duration_ns: int) -> None:
    """One line for each agent and rate, since those share a clock."""
    clocks = {
        (stream.agent, stream.description.nominal_rate_hz): stream
        for stream in streams
        if stream.description.regular and segments_in_session(stream, duration_ns)
    }
    for (agent, rate_hz), stream in clocks.items():
        points = []
        for segment in segments_in_session(stream, duration_ns) if rate_hz else ():
            spans = segment.spans_within(0, duration_ns)
            frames = np.unique(
                np.clip([-(2**62), *segment.map.source, 2**62], spans[0][0], spans[-1][1])
            )
            time_ns = segment.map(frames)
            off_ns = (frames - frames[0]) * (SECOND_NS / (rate_hz or 1)) - (time_ns - time_ns[0])
            points += [
                *zip(time_ns / SECOND_NS, off_ns / MILLISECOND_NS, strict=True),
                (np.nan,) * 2,
            ]
        if points:
            axes.plot(*zip(*points, strict=True), label=f"{agent} at {rate_hz:.6g} Hz")
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, -1), max(high, 1))
    if axes.lines:
        axes.legend(frameon=False, fontsize=8, ncols=2)
