"""Builds the report of games: accuracy, calibration, rounds and dialogues."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from deixis.errors import BadInputError
from deixis_server.experiments.games import results, scoring, significance, transcripts
from deixis_server.experiments.games.engine import Game
from deixis_server.experiments.games.experiment import HumanBaseline
from deixis_server.experiments.games.models import PERSON, PROTOCOLS, GameSelection, GameSetting
from deixis_server.experiments.games.runs import GamePlan, Notes, read_notes
from deixis_server.experiments.games.scoring import REPAIRS, Figures, grouped
from deixis_server.experiments.parallel import Progress
from deixis_server.experiments.reports import (
    Block,
    Plot,
    Report,
    ReportCell,
    ReportTable,
    Row,
    bars,
    drawing,
    flat,
    number,
    percent,
)
from deixis_server.experiments.run_folders import read_plan

Cells = Mapping[GameSetting, Sequence[GameSelection]]

_NAMING = ["Set", "Protocol", "Descriptions", "Matcher", "Director"]
HEADINGS = ["n", "Accuracy", "Questions", "Confidence", "ECE", "Repairs", "Malformed"]
_MOST_LINES = 6


def make_report(folders: Sequence[Path], dialogues: int, progress: Progress) -> Report:
    games, repeats = _distinct_games(list(dict.fromkeys(folders)))
    cells: dict[GameSetting, list[GameSelection]] = {}
    for _, game in games:
        if own := game.selections():
            cells.setdefault(game.deal.setting, []).extend(own)
    if not cells:
        raise BadInputError("No round has been played to its end. Finish one.")
    notes = list(filter(None, map(read_notes, dict.fromkeys(folders))))
    first = {setting: [e for e in own if e.round == 1] for setting, own in cells.items()}
    report = Report("Director and Matcher games")
    authors = sorted({(g.deal.setting.descriptions, a) for _, g in games for a in g.deal.authors})
    report.sections["Games"] = [
        f"{len(games)} games, with {sum(map(len, cells.values()))} selections.",
        *([f"{repeats} games were in two folders, and count once."] if repeats else []),
        *scoring.doubts(each for own in cells.values() for each in own),
        *(
            f"Unfinished: {each.unplayed} games are still to play."
            for each in notes
            if each.unplayed
        ),
        *(f"Descriptions \u201c{source}\u201d: {author}." for source, author in authors),
        *_tokens(notes),
    ]
    _add_accuracy(report, first, _baselines(first, notes))
    report.sections["Calibration"] = [
        "Accuracy against confidence in the first round, in ten bins. A point's area is its share "
        "of the selections. Below the diagonal, the Matcher was more confident than right.",
        *_calibration(first),
    ]
    _add_rounds(report, cells)
    _add_directors(report, [each for own in first.values() for each in own])
    if dialogues:
        report.sections["Dialogues"] = list(transcripts.galleries(games, dialogues, progress))
    report.sheets["selections"] = [
        each.model_dump() | {"earlier": " | ".join(each.earlier), "correct": each.is_right}
        for own in cells.values()
        for each in own
    ]
    report.sheets["dialogues"] = [row for _, game in games for row in transcripts.rows(game)]
    return report


def _distinct_games(folders: Sequence[Path]) -> tuple[list[tuple[Path, Game]], int]:
    """Load the games, and count the duplicates, of which the longest is kept.

    Runs with different Directors share their STATIC games.
    """
    meanings: dict[str, tuple[object, Path]] = {}

    def settle(name: str, meaning: object, folder: Path) -> None:
        if (first := meanings.setdefault(name, (meaning, folder)))[0] != meaning:
            raise BadInputError(
                f"{name} is {first[0]} in {first[1]}, but {meaning} in {folder}. Report them apart."
            )

    found = [(each, game) for each in folders for game in results.read_games(each)]
    for folder in (each for each in folders if (each / results.PLAN).exists()):
        for name, model in read_plan(folder / results.PLAN, GamePlan).models.items():
            settle(f"The player {name}", model, folder)
    distinct = {}
    for folder, game in sorted(found, key=lambda each: len(each[1].selections())):
        deal = game.deal
        settle("The number of turns", deal.turns, folder)
        distinct[deal.setting, deal.id, deal.rounds[0].views["matcher"].picture] = folder, game
    games = sorted(distinct.values(), key=lambda each: _order(each[1].deal.setting))
    return games, len(found) - len(games)


def _order(setting: GameSetting) -> tuple[object, ...]:
    return setting.set, PROTOCOLS.index(setting.protocol), *setting.model_dump().values()


def _naming(setting: GameSetting) -> list[str]:
    matcher = f"{setting.matcher}, {setting.effort} effort" if setting.effort else setting.matcher
    return [setting.set, setting.protocol, setting.descriptions, matcher, setting.director]


def _players(setting: GameSetting, among: Sequence[GameSetting]) -> str:
    """Label a setting by its Matcher, and by what else differs from the others in its panel."""
    *_, source, matcher, director = _naming(setting)
    has_sources = len({each.descriptions for each in among} - {""}) > 1
    has_directors = len({each.director for each in among} - {""}) > 1
    parts = matcher, has_directors and director and f"led by {director}", has_sources and source
    return ", ".join(each for each in parts if each)


def _tokens(notes: Sequence[Notes]) -> Iterator[Block]:
    rows = [
        Row([model, *(f"{count:,}" for count in own.values())])
        for each in notes
        for model, own in each.tokens.items()
    ]
    if rows:
        yield ReportTable(
            ["Model", "Replies", "Prompt tokens", "Reply tokens", "Replies with no count"], rows
        )


def _baselines(first: Cells, notes: Sequence[Notes]) -> dict[str, HumanBaseline]:
    """Return each set's human baseline: the experiment's, or else from people's FULL games."""
    free = (PERSON, PERSON, "FULL")
    people = (
        e for s, own in first.items() if (s.matcher, s.director, s.protocol) == free for e in own
    )
    found = {
        name: HumanBaseline(accuracy=scoring.figures(own)["accuracy"], n=len(own))
        for name, own in grouped(people, lambda each: each.set).items()
    }
    return found | {name: own for each in notes for name, own in each.baselines.items()}


def _add_accuracy(report: Report, first: Cells, baselines: Mapping[str, HumanBaseline]) -> None:
    scores = {setting: scoring.figures(own) for setting, own in first.items()}
    tested = [each for each in first if each.set in baselines and each.matcher != PERSON]
    plain = [significance.against(first[each], baselines[each.set]) for each in tested]
    p_values = dict(zip(tested, zip(plain, significance.holm(plain), strict=True), strict=True))
    rows = []
    for setting, own in scores.items():
        p = p_values[setting][1] if setting in p_values else None
        shown = "< 0.001" if p is not None and p < 0.001 else number(p, 3)
        rows.append(Row([*_naming(setting), *cells_of(own), shown]))
    blocks: list[Block] = [
        "First rounds. Accuracy is in percent, with its 95% Wilson interval. A malformed selection "
        "is wrong, and has no confidence. Repairs are revisions: wrong to right / right to wrong / "
        "wrong to wrong. Malformed replies are the Matcher's / the Director's. The last column "
        "tests accuracy against people's, with Holm's correction.",
        *(
            f"People on {name}: {own.accuracy:.1%}{f' of {own.n} selections' if own.n else ''}."
            for name, own in baselines.items()
        ),
        ReportTable([*_NAMING, *HEADINGS, "p against people"], rows, naming=len(_NAMING)),
    ]
    for name in dict.fromkeys(each.set for each in first):
        among = [each for each in first if each.set == name]
        panels: dict[str, dict[str, tuple[float | None, tuple[float, float] | None]]] = {}
        for each in among:
            share = scores[each]["accuracy"], scores[each]["intervals"]["accuracy"]
            panels.setdefault(each.protocol, {})[_players(each, among)] = share
        blocks.append(bars(f"{name}: accuracy, %", panels))
    report.sections["Accuracy"] = blocks
    report.sheets["against-people"] = [
        dict(each) | {"people": baselines[each.set].accuracy, "p": p, "p_holm": corrected}
        for each, (p, corrected) in p_values.items()
    ]


def cells_of(own: Figures) -> list[str | ReportCell]:
    return [
        str(own["n"]),
        percent(own["accuracy"], own["intervals"]["accuracy"]),
        number(own["question_rate"]),
        percent(own["mean_confidence"]),
        number(own["ece"], 3),
        " / ".join(str(own[name]) for name in REPAIRS),
        f"{own['malformed']} / {own['director_faults']}",
    ]


def _calibration(first: Cells) -> Iterator[Plot]:
    for name, matcher in dict.fromkeys((each.set, _naming(each)[3]) for each in first):
        among = [each for each in first if (each.set, _naming(each)[3]) == (name, matcher)]
        protocols = list(dict.fromkeys(each.protocol for each in among))
        with drawing(plot := Plot(f"Calibration of {matcher} on {name}"), 10, 3) as figure:
            figure.suptitle(plot.description)
            row_of_axes = figure.subplots(1, len(protocols), sharey=True, squeeze=False)[0]
            row_of_axes[0].set_ylabel("accuracy")
            for axes, protocol in zip(row_of_axes, protocols, strict=True):
                axes.plot((0, 1), (0, 1), color="#b8c0cc", linewidth=1)
                own = [each for each in among if each.protocol == protocol]
                for each in own:
                    if bins := scoring.calibration(first[each]):
                        counts, x, y = zip(*bins, strict=True)
                        areas = [150 * count / sum(counts) for count in counts]
                        label = _players(each, own).removeprefix(matcher).strip(", ")
                        axes.scatter(x, y, areas, alpha=0.7, clip_on=False, label=label[:30])
                if len(own) > 1 and axes.get_legend_handles_labels()[0]:
                    axes.legend(fontsize=6, markerscale=0.4)
                axes.set(xlim=(0, 1), ylim=(0, 1), aspect=1, title=protocol, xlabel="confidence")
        yield plot


def _add_rounds(report: Report, cells: Cells) -> None:
    scores = {
        setting: {n: scoring.figures(e) for n, e in sorted(grouped(own, lambda e: e.round).items())}
        for setting, own in cells.items()
    }
    report.sheets["scores"] = [
        dict(setting) | {"round": n, **flat(e)}
        for setting, own in scores.items()
        for n, e in own.items()
    ]
    if not (repeated := [each for each, own in scores.items() if len(own) > 1]):
        return
    panels = list(dict.fromkeys((each.set, each.protocol) for each in repeated))
    columns, lines = min(4, len(panels)), math.ceil(len(panels) / 4)
    with drawing(plot := Plot("Accuracy by round"), 10, 2.8 * lines) as figure:
        for index, panel in enumerate(panels, 1):
            axes = figure.add_subplot(lines, columns, index)
            among = [each for each in repeated if (each.set, each.protocol) == panel]
            for each in among:
                shares = [100 * own["accuracy"] for own in scores[each].values()]
                label = _players(each, among)[:40]
                axes.plot(list(scores[each]), shares, marker="o", clip_on=False, label=label)
            axes.set(ylim=(0, 100), title=", ".join(panel), xlabel="round", ylabel="accuracy, %")
            axes.locator_params("x", integer=True)
            axes.legend(fontsize=6, ncols=math.ceil(len(among) / _MOST_LINES))
    rows = [
        Row([*_naming(e), str(n), *cells_of(own)]) for e in repeated for n, own in scores[e].items()
    ]
    report.sections["Rounds"] = [
        "The same targets again, renumbered, with all that was said before and no feedback.",
        plot,
        ReportTable([*_NAMING, "Round", *HEADINGS], rows, naming=len(_NAMING)),
    ]


def _add_directors(report: Report, selections: Sequence[GameSelection]) -> None:
    if found := list(significance.rank_correlations(selections)):
        rows = [Row([*map(str, list(e.values())[:-1]), number(e["spearman"])]) for e in found]
        report.sections["Directors"] = [
            "Whether two Directors put the Matchers in the same order, by first-round accuracy.",
            ReportTable(
                [*_NAMING[:3], "Director", "Other", "Matchers", "Spearman's rho"], rows, naming=5
            ),
        ]
        report.sheets["directors"] = found
