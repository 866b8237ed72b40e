"""Turns the options of each agent in a rig file into the arguments of `deixis agent`."""

import typer

from deixis.errors import BadInputError
from deixis.rig import Rig, RigAgent
from deixis_agents.cli import agents


def agent_arguments(rig: Rig, hub: str) -> dict[str, list[str]]:
    """For each agent that has a type, what follows `deixis agent`. Options are checked here."""
    return {name: _arguments(name, agent, hub) for name, agent in rig.agents.items() if agent.type}


def _arguments(name: str, agent: RigAgent, hub: str) -> list[str]:
    command = typer.main.get_group(agents.app).commands[agent.type or ""]
    # For each flag, whether it is a switch.
    flags = {
        flag: getattr(each, "is_flag", False)
        for each in command.params
        for flag in (*each.opts, *each.secondary_opts)
        if flag not in ("--hub", "--name", "--list")
    }
    arguments = []
    for key, given in agent.options.items():
        if (flag := f"--{key.replace('_', '-')}") not in flags:
            offered = ", ".join(sorted(each[2:].replace("-", "_") for each in flags))
            raise BadInputError(
                f"agents.{name}.options has {key!r}, but {agent.type} takes {offered}."
            )
        for value in given if isinstance(given, tuple) else [given]:
            if isinstance(value, bool) != flags[flag]:
                wanted = "true or false" if flags[flag] else "a value, not true or false"
                raise BadInputError(f"agents.{name}.options.{key} must be {wanted}.")
            arguments += [flag] * value if isinstance(value, bool) else [f"{flag}={value}"]
    arguments += [f"--name={name}", f"--hub={hub}"]
    try:
        command.make_context(agent.type, list(arguments))
    except typer.TyperException as error:
        raise BadInputError(f"In agents.{name}.options: {error.format_message()}") from error
    return [agent.type or "", *arguments]
