"""Sends commands to connected agents, such as "load this room", and waits for their replies."""

import asyncio
from dataclasses import dataclass, field

from deixis import wire
from deixis.errors import ConflictError, UnavailableError
from deixis.fields import new_id
from deixis.simulator_commands import Action, Order

# A simulator reports its own faults sooner. These limits are for an agent that never answers.
_TIMEOUT_S: dict[Action, float] = {"load": 180, "reset": 180, "move": 60, "replay": 180}


@dataclass
class CommandChannel:
    """The commands that one connection of an agent must send, and those that await a reply."""

    offer: wire.Offer | None = None
    outbox: asyncio.Queue[wire.Command] = field(default_factory=asyncio.Queue)
    awaited: dict[str, asyncio.Future[wire.Reply | None]] = field(default_factory=dict)

    def resolve(self, reply: wire.Reply) -> None:
        if (answer := self.awaited.get(reply.id)) and not answer.done():
            answer.set_result(reply)

    def close(self) -> None:
        for answer in self.awaited.values():
            if not answer.done():
                answer.set_result(None)


class AgentCommands:
    """The command channels of all connected agents. Only the event loop may use it."""

    def __init__(self) -> None:
        self.lines: dict[str, CommandChannel] = {}

    def connect(self, agent: str) -> None:
        self.disconnect(agent)
        self.lines[agent] = CommandChannel()

    def disconnect(self, agent: str) -> None:
        if channel := self.lines.pop(agent, None):
            channel.close()

    def able_to(self, action: Action) -> dict[str, tuple[str, ...]]:
        """Return the agents that offer an action, each with its rooms."""
        return {
            agent: channel.offer.rooms
            for agent, channel in sorted(self.lines.items())
            if channel.offer and action in channel.offer.actions
        }

    async def command(self, agent: str, order: Order) -> wire.Reply:
        action = order.action
        if agent not in self.lines:
            raise UnavailableError(f"{agent} is not connected. Start it, or load another room.")
        if agent not in self.able_to(action):
            raise ConflictError(f"{agent} cannot {action} on command. Do it in the simulator.")
        channel, command = self.lines[agent], wire.Command(id=new_id(), order=order)
        channel.awaited[command.id] = asyncio.get_running_loop().create_future()
        channel.outbox.put_nowait(command)
        try:
            reply = await asyncio.wait_for(channel.awaited[command.id], _TIMEOUT_S[action])
        except TimeoutError:
            raise UnavailableError(
                f"{agent} did not {action} within {_TIMEOUT_S[action]} s. Look at its PC."
            ) from None
        finally:
            del channel.awaited[command.id]
        if reply is None:
            raise UnavailableError(f"{agent} disconnected before it answered. Try again.")
        if reply.error is not None:
            raise ConflictError(f"{agent} could not {action}: {reply.error}")
        return reply
