"""The click study's section of a report. It names no participant."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from deixis_server.experiments.click_study import statistics
from deixis_server.experiments.click_study.study import ClickStudy
from deixis_server.experiments.grounding import gallery, published
from deixis_server.experiments.grounding.benchmark import SUBSETS
from deixis_server.experiments.grounding.questions import CONDITION_NAMES, Condition
from deixis_server.experiments.grounding.scoring import Figures
from deixis_server.experiments.reports import (
    Block,
    Gallery,
    Report,
    ReportTable,
    Row,
    bars,
    flat,
    number,
    percent,
)

_AGREEMENT = ["People", "Subset", "Stimuli", "Median s", "% right", "Majority right"]
_AGREEMENT += ["Majority agrees", "All agree", "Alpha"]
_AGREEMENT += ["Near miss", "Agreed alternative", "Scattered"]


def describe_people(study: ClickStudy) -> str:
    standings = Counter(study.standings().values())
    others = "".join(f", {count} {name}" for name, count in standings.items() if name != "counted")
    return f"{standings['counted']} of {study.people_needed} people count{others}."


def agreement_table(found: Iterable[tuple[str, Mapping[str, Figures]]]) -> ReportTable:
    shares = ("accuracy", "majority_right", "majority_clustered", "all_clustered")
    rows = [
        Row(
            [
                *(name, group, str(own["whole_stimuli"]), number(own["median_time_s"], 1)),
                *(percent(own[each]) for each in shares),
                number(own["alpha"]),
                *(str(own[kind]) for kind in statistics.MISSES),
            ]
        )
        for name, groups in found
        for group, own in groups.items()
    ]
    return ReportTable(_AGREEMENT, rows, naming=2)


def add_studies(report: Report, studies: Sequence[ClickStudy], failures: int) -> None:
    if not studies:
        return
    found = [
        (study, condition, f"{study.folder.resolve().name}, {CONDITION_NAMES[condition]}", groups)
        for study in studies
        for condition, groups in statistics.summary(study).items()
    ]
    shares = {
        group: {n: (g[group]["accuracy"], g[group]["intervals"]["accuracy"]) for *_, n, g in found}
        for group in (*SUBSETS, "overall")
    }
    accuracy = [Row([n, *(percent(*own[n]) for own in shares.values())]) for *_, n, _ in found]
    accuracy += [
        Row([f"MM-Conv, {CONDITION_NAMES[c]}", *(number(e) for e in (*own, None))], published=True)
        for c, own in published.CLICKS.items()
    ]
    blocks: list[Block] = [f"{e.folder.resolve().name}: {describe_people(e)}" for e in studies]
    blocks += [
        "Percent of clicks inside the true box. That is easier than matching it with a box.",
        ReportTable(["People", *shares], accuracy),
        bars("Clicks inside the box, %", {g: shares[g] for g in SUBSETS}),
        f"Agreement, on stimuli that have all their people. Clicks agree within "
        f"{statistics.CLUSTER_PX} px, and Krippendorff's alpha is of hit or miss. The last three "
        "columns split the unanimous misses.",
        agreement_table((name, groups) for *_, name, groups in found),
    ]
    if failures:
        blocks.append(f"Stimuli that everybody missed. {gallery.LEGEND}")
        blocks += [_missed(study, condition, name, failures) for study, condition, name, _ in found]
    report.sections["People"] = blocks
    report.sheets["human-baseline"] = [
        {"study": study.folder.resolve().name, "condition": condition, "subset": group, **flat(own)}
        for study, condition, _, groups in found
        for group, own in groups.items()
    ]


def _missed(study: ClickStudy, condition: Condition, name: str, count: int) -> Gallery:
    clicks = statistics.counted_clicks(study, condition)
    missed = [
        item
        for item in study.benchmark.items
        if len(own := clicks.get(item.key, ())) == study.plan.people
        and not any(statistics.is_hit(item, each) for each in own)
    ]
    cards = [
        gallery.card(item, condition, (), clicks_px=[(c.x_px, c.y_px) for c in clicks[item.key]])
        for item in gallery.sample(missed, count)
    ]
    return Gallery(f"{name}: {len(cards)} of {len(missed)}", cards)
