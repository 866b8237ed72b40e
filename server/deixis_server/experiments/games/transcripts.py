"""Shows games' dialogues in a report, as picture cards and as CSV rows."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from PIL import ImageDraw

from deixis_server.experiments.games import results
from deixis_server.experiments.games.engine import Dialogue, DialogueLine, Game
from deixis_server.experiments.games.models import Choice
from deixis_server.experiments.parallel import Progress
from deixis_server.experiments.reports import COLOURS, Block, Card, Gallery, picture_url
from deixis_server.experiments.user_files import read_picture

_SIDE_PX = 480
_MOST_PICTURES = 300


def rows(game: Game) -> Iterator[dict[str, object]]:
    """Yield a row per dialogue, with the columns that `deixis game extract` reads."""
    for dialogue, selection in zip(game.dialogues, game.selections(), strict=False):
        said = [f"{each.role.title()}: {each.text}" for each in dialogue.lines if each.text]
        yield dict(game.deal.setting) | {
            "pair": " ".join(filter(None, (*dict(game.deal.setting).values(), game.deal.id))),
            "round": selection.round,
            "image": selection.image,
            "correct": selection.is_right,
            "dialogue": "\n".join(said),
        }


def galleries(
    games: Sequence[tuple[Path, Game]], count: int, progress: Progress
) -> Iterator[Block]:
    """Yield a gallery per setting. Wrong and right games alternate, so that both are shown."""
    yield "The target is framed in blue, a wrong selection in orange. dialogues.csv has them all."
    by_setting = [list(own) for _, own in groupby(games, lambda each: each[1].deal.setting)]
    count = min(count, max(1, _MOST_PICTURES // len(by_setting)))
    for done, own in enumerate(by_setting):
        progress(done / len(by_setting), "")
        piles: tuple[list[tuple[int, Path, Game, Dialogue]], ...] = ([], [])
        for folder, game in own:
            for dialogue, selection in zip(game.dialogues, game.selections(), strict=False):
                pile = piles[selection.is_right]
                pile.append((len(pile), folder, game, dialogue))
        shown = sorted([*piles[0], *piles[1]], key=lambda each: each[0])[:count]
        setting = own[0][1].deal.setting
        title = ", ".join(f"{name} {value}" for name, value in setting if value)
        yield Gallery(title, [_card(*e[1:]) for e in shown], wide=True)


def _card(folder: Path, game: Game, dialogue: Dialogue) -> Card:
    own = game.deal.rounds[dialogue.round]
    view, right = own.views["matcher"], own.candidates.index(own.targets[dialogue.number]) + 1
    picture = read_picture(results.picture_path(folder, view.picture))
    picture.thumbnail((_SIDE_PX, _SIDE_PX))
    final = dialogue.choices[-1].candidate if dialogue.choices else None
    for candidate, colour in ((final, COLOURS[1]), (right, COLOURS[0])):
        if candidate:
            corners = zip(view.places[candidate - 1], picture.size * 2, (-3, -3, 3, 3), strict=True)
            frame = [share * side + margin for share, side, margin in corners]
            ImageDraw.Draw(picture).rectangle(frame, outline=colour, width=4)
    lines = [(each.role.title(), _said(each).split("**")) for each in dialogue.lines]
    lines += [("Revised", [f"to {_choice(each)}"]) for each in dialogue.choices[1:]]
    for role, move in dialogue.faults:
        lines.append(
            (
                "Malformed",
                [f"The {role} said \u201c{''.join(move.replies[-1:])[:300]}\u201d: {move.fault}"],
            )
        )
    outcome = "right" if final == right else f"wrong, it was {right}"
    title = f"Game {game.deal.id}, round {dialogue.round + 1}, target {dialogue.number + 1}"
    return Card(f"{title}: {outcome}", picture_url(picture), lines)


def _said(line: DialogueLine) -> str:
    parts = [line.text, line.choice and f"Selects {_choice(line.choice)}."]
    parts += [f"Changes target {each.target} to {_choice(each)}." for each in line.revisions]
    return " ".join(each for each in parts if isinstance(each, str) and each) or "(malformed)"


def _choice(choice: Choice) -> str:
    return f"{choice.candidate}, {choice.confidence:g}% sure"
