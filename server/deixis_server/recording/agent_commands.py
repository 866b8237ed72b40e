"""The connected agents that take commands, and the commands that await their replies."""

import asyncio
from dataclasses import dataclass, field

from deixis import wire
from deixis.errors import ConflictError, UnavailableError
from deixis.fields import new_id
from deixis.orders import Action, Order

# A simulator finds its own faults sooner. This is for an agent that never answers.
_TIMEOUT_S: dict[Action, float] = {"load": 180, "reset": 180, "move": 60, "replay": 180}


@dataclass
class CommandChannel:
    """To one connection of an agent."""

    offer: wire.Offer | None = None
    outbox: asyncio.Queue[wire.Command] = field(default_factory=asyncio.Queue)
    awaited: dict[str, asyncio.Future[wire.Reply | None]] = field(default_factory=dict)

    def hear(self, reply: wire.Reply) -> None:
        if (answer := self.awaited.get(reply.id)) and not answer.done():
            answer.set_result(reply)

    def hang_up(self) -> None:
        for answer in self.awaited.values():
            if not answer.done():
                answer.set_result(None)


class AgentCommands:
    """Used from the event loop alone."""

    def __init__(self) -> None:
        self.lines: dict[str, CommandChannel] = {}

    def connect(self, agent: str) -> None:
        self.disconnect(agent)
        self.lines[agent] = CommandChannel()

    def disconnect(self, agent: str) -> None:
        if line := self.lines.pop(agent, None):
            line.hang_up()

    def able_to(self, action: Action) -> dict[str, tuple[str, ...]]:
        """The rooms of each agent that offers it."""
        return {
            agent: line.offer.rooms
            for agent, line in sorted(self.lines.items())
            if line.offer and action in line.offer.actions
        }

    async def command(self, agent: str, order: Order) -> wire.Reply:
        action = order.action
        if agent not in self.lines:
            raise UnavailableError(f"{agent} is not connected. Start it, or load another room.")
        if agent not in self.able_to(action):
            raise ConflictError(f"{agent} does not offer to {action}. Do it in the simulator.")
        line, command = self.lines[agent], wire.Command(id=new_id(), order=order)
        line.awaited[command.id] = asyncio.get_running_loop().create_future()
        line.outbox.put_nowait(command)
        try:
            reply = await asyncio.wait_for(line.awaited[command.id], _TIMEOUT_S[action])
        except TimeoutError:
            raise UnavailableError(
                f"{agent} did not {action} within {_TIMEOUT_S[action]} s. Look at its PC."
            ) from None
        finally:
            del line.awaited[command.id]
        if reply is None:
            raise UnavailableError(f"{agent} was cut off before it had answered. Try again.")
        if reply.error is not None:
            raise ConflictError(f"{agent} could not {action}: {reply.error}")
        return reply
