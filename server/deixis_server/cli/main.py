"""The full `deixis` command: the commands of a capture PC, and those that need the server."""

from deixis_agents.cli.main import create_app, run
from deixis_server.cli import (
    admin,
    game,
    grounding,
    hub,
    imports,
    participants,
    references,
    release,
    scene,
    sessions,
    speech,
    tokens,
)

app = create_app("Record two people in a mocap lab, and turn their talk into a corrected dataset.")
app.command()(hub.serve)
app.command()(hub.worker)
for commands in (sessions, release, imports, admin):
    app.add_typer(commands.app)
app.add_typer(grounding.app, name="eval")
app.add_typer(game.app, name="game")
app.add_typer(participants.app, name="participants")
app.add_typer(references.app, name="references")
app.add_typer(scene.app, name="scene")
app.add_typer(tokens.app, name="tokens")
app.command()(tokens.audit)
app.command()(speech.transcribe)
app.command()(speech.align)


def main() -> None:
    run(app)
