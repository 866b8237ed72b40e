"""`deixis eval study`: the human baseline."""

import json
from pathlib import Path
from typing import Annotated

import typer

from deixis_agents.cli.options import Json
from deixis_server.cli.benchmark_options import (
    CONDITIONS,
    BenchmarkPath,
    Context,
    Images,
    Limit,
    Pronominals,
    Seed,
    Speaker,
    Split,
    reading,
)
from deixis_server.cli.session_tables import show_table

app = typer.Typer(help="Let people click on what each phrase refers to.", no_args_is_help=True)

_PORT = 8430

StudyPath = Annotated[Path, typer.Argument(metavar="STUDY", help="The folder given as --out.")]


@app.command()
def serve(
    benchmark: BenchmarkPath,
    out: Annotated[Path, typer.Option(help="The study's folder. The same command resumes it.")],
    completion_code: Annotated[
        str, typer.Option(help="Prolific's code, which is shown at the end.")
    ] = "",
    context: Annotated[Context, typer.Option(help="Each person gets one condition.")] = "both",
    people: Annotated[int, typer.Option(min=1, max=100, help="People for each stimulus.")] = 3,
    per_person: Annotated[
        int, typer.Option(min=1, help="The most stimuli that one person sees.")
    ] = 40,
    checks: Annotated[int, typer.Option(min=0, max=20, help="Attention checks per person.")] = 3,
    bind: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = _PORT,
    url: Annotated[str, typer.Option(help="The study's public address, for the link.")] = "",
    images: Images = None,
    split: Split = None,
    speaker: Speaker = None,
    pronominals: Pronominals = None,
    limit: Limit = None,
    seed: Seed = 0,
) -> None:
    """Serve the study until Ctrl-C, and print the link for Prolific."""
    from deixis_server.access.listening import check_tls, listen
    from deixis_server.experiments.click_study import app as server
    from deixis_server.experiments.click_study.links import Links
    from deixis_server.experiments.click_study.report import describe_people
    from deixis_server.experiments.click_study.study import StudyPlan, held_study
    from deixis_server.experiments.grounding.benchmark import ReferenceFilter
    from deixis_server.settings import load_settings

    check_tls(settings := load_settings())
    selection = ReferenceFilter(
        split=split, speaker=speaker, pronominals=pronominals, limit=limit, seed=seed
    )
    with reading(benchmark, images) as source:
        chosen = source.select(selection)
    sizes = {"people": people, "per_person": per_person, "checks": checks}
    plan = StudyPlan(**dict(chosen.sample), conditions=CONDITIONS[context], **sizes)
    base = _base(url or f"{'https' if settings.tls_cert else 'http'}://{bind}:{port}")
    with listen(bind, port) as listener, held_study(out, plan, chosen) as study:
        typer.echo(f"{describe_people(study)} Each sees up to {study.most_stimuli} pictures.")
        typer.echo(f"Study link: {base}/{Links(out).entry()}?PROLIFIC_PID={{{{%PROLIFIC_PID%}}}}")
        if not completion_code:
            typer.echo(
                "Prolific needs a code at the end. Give it with --completion-code.", err=True
            )
        server.serve(study, completion_code.strip(), listener, settings)


@app.command()
def links(
    folder: StudyPath,
    people: Annotated[list[str], typer.Argument(help="Participants' ids, such as P01.")],
    url: Annotated[
        str, typer.Option(help="The address at which participants reach the study.")
    ] = f"http://127.0.0.1:{_PORT}",
) -> None:
    """Print a link for each participant who does not come by way of Prolific."""
    from deixis_server.experiments.click_study.links import Links

    show_table((), [(each, f"{_base(url)}/{Links(folder).personal(each)}") for each in people])


@app.command()
def results(
    benchmark: BenchmarkPath, folder: StudyPath, images: Images = None, as_json: Json = False
) -> None:
    """Print the statistics so far, and write people.csv and clicks.csv into the study's folder."""
    from deixis_server.experiments.click_study import statistics
    from deixis_server.experiments.click_study.report import agreement_table, describe_people
    from deixis_server.experiments.click_study.study import open_study
    from deixis_server.experiments.run_folders import save, to_csv

    with reading(benchmark, images) as source:
        study = open_study(folder, source)
    for name, records in statistics.sheets(study).items():
        save(folder / f"{name}.csv", to_csv(records))
    typer.echo(f"{describe_people(study)} {folder / 'people.csv'} lists them.", err=True)
    found = statistics.summary(study)
    if as_json:
        typer.echo(json.dumps(found))
    else:
        table = agreement_table(found.items())
        show_table(table.columns, [row.cells for row in table.rows])


def _base(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise typer.BadParameter("it must start with http:// or https://", param_hint="--url")
    return url.rstrip("/")
