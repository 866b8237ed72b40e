"""The files in a folder of game results, from an experiment's run or from the hub."""

from collections.abc import Iterable
from pathlib import Path

from deixis.errors import NotFoundError
from deixis_server.experiments.games.engine import Game
from deixis_server.experiments.games.models import Played
from deixis_server.experiments.run_folders import Journal

# The folder of games in a hub's data folder.
GAMES_FOLDER = "games"
GAMES, SELECTIONS = "games.jsonl", "selections.jsonl"
PLAN, NOTES = "experiment.json", "summary.json"


def journal(folder: Path) -> Journal[Played]:
    return Journal(folder / GAMES, Played)


def picture_path(folder: Path, name: str) -> Path:
    return folder / "pictures" / f"{name}.png"


def read_games(folder: Path) -> list[Game]:
    if not (played := journal(folder).read()):
        raise NotFoundError(
            f"{folder} has no games. Name a run's --out, or the hub's results once unzipped."
        )
    return [Game(each.deal, each.moves) for each in played]


def selection_lines(games: Iterable[Game]) -> str:
    return "".join(f"{each.model_dump_json()}\n" for game in games for each in game.selections())
