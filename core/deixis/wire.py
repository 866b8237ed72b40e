"""The messages between an agent and the hub, as docs/wire.md specifies them."""

import struct
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, TypeAdapter, ValidationError

from deixis.clocks import MILLISECOND_NS, SECOND_NS, Probe
from deixis.codec import Encoding
from deixis.errors import BadInputError, describe_invalid
from deixis.fields import AgentName, Count, Frozen, Id, Int63, Name, Text, check_json_values
from deixis.simulator_commands import Action, Order, Picture
from deixis.streams import Rate, StreamDescription

PROTOCOL_VERSION = 1
AGENT_PATH = "/api/v1/agent"
MAX_MESSAGE_BYTES = 64 * 2**20
MAX_HEADER_BYTES = 8 * 2**20
# The limit for a text message or a tick's header. A parsed value takes many times its bytes.
MAX_JSON_VALUES = 250_000
# Each batch has its own limit, but a small message could hold thousands that reach it.
MAX_TICK_DECODED_BYTES = 256 * 2**20
MAX_OPEN_STREAMS = 2000
# An agent stops sending at this many unacknowledged bytes. An idle hub holds 2 s of ticks.
WINDOW_BYTES = 16 * 2**20
# How far back a batch may reach, unless it begins where its predecessor ended.
MAX_REACH_NS = 10 * SECOND_NS
# Frames that fall this far behind their rate, and stay behind, have paused.
PAUSE_NS = 20 * MILLISECOND_NS
# An uneven stream that is silent for longer has a gap.
UNEVEN_PAUSE_NS = 100 * MILLISECOND_NS

Topic = Literal["timecode", "take"]

_HEADER_LENGTH = struct.Struct("<I")


class Hello(Frozen):
    type: Literal["hello"] = "hello"
    protocol: int
    agent: AgentName
    run: Id


class Welcome(Frozen):
    type: Literal["welcome"] = "welcome"
    database_id: Id


class Refusal(Frozen):
    """The reason why the hub closes a connection. No message follows it."""

    type: Literal["refusal"] = "refusal"
    reason: str


class Ping(Frozen):
    type: Literal["ping"] = "ping"


class Pong(Frozen):
    type: Literal["pong"] = "pong"
    hub_epoch: Id
    hub_ns: Int63


class ClockReport(Frozen):
    """The best recent probe of the agent's host clock against the hub's."""

    type: Literal["clock"] = "clock"
    probe: Probe
    wall_offset_ns: Int63


class Status(Frozen):
    """The agent's present problems. It replaces the previous status."""

    type: Literal["status"] = "status"
    problems: Annotated[tuple[Text, ...], Field(max_length=100)]


class Ack(Frozen):
    """Acknowledges this tick, and every tick sent before it on the connection."""

    type: Literal["ack"] = "ack"
    run: Id
    sequence: Count
    hold: Text | None = Field(
        default=None,
        exclude_if=lambda hold: hold is None,
        description="The name of a take that still needs this agent's samples",
    )


class Subscribe(Frozen):
    """The hub sends news only to an agent that has asked for it on this connection."""

    type: Literal["subscribe"] = "subscribe"
    topics: frozenset[Topic]


class RunningTimecode(Frozen):
    """The frame `label`, which is `frame` frames after midnight, began at `hub_ns`."""

    label: str
    frame: Int63
    rate: Rate
    drop_frame: bool
    hub_epoch: Id
    hub_ns: Int63
    locked: bool = Field(description="False while the hub counts on without its source")


class TimecodeNews(Frozen):
    type: Literal["timecode"] = "timecode"
    running: RunningTimecode | None


class Take(Frozen):
    session: Id
    name: Name
    take: Count


class TakeNews(Frozen):
    """Tells a device that can also record of the take.

    It does not affect which samples are stored.
    """

    type: Literal["take"] = "take"
    recording: Take | None


class Offer(Frozen):
    """What a simulator can do. It holds for this connection, until the next offer."""

    type: Literal["offer"] = "offer"
    rooms: Annotated[tuple[Name, ...], Field(max_length=20_000)]
    actions: tuple[Action, ...]


class Command(Frozen):
    type: Literal["command"] = "command"
    id: Id
    order: Order


class Reply(Frozen):
    """Sent when a command is done, or with the reason why it failed."""

    type: Literal["reply"] = "reply"
    id: Id
    error: Text | None = None
    picture: Picture | None = None


AgentMessage = Hello | Ping | ClockReport | Status | Subscribe | Offer | Reply
HubMessage = Welcome | Refusal | Pong | Ack | TimecodeNews | TakeNews | Command
_FROM_AGENT: TypeAdapter[AgentMessage] = TypeAdapter(
    Annotated[AgentMessage, Field(discriminator="type")]
)
_FROM_HUB: TypeAdapter[HubMessage] = TypeAdapter(Annotated[HubMessage, Field(discriminator="type")])


def parse_agent_message(text: str | bytes) -> AgentMessage:
    check_json_values(text, MAX_JSON_VALUES, "An agent's message")
    try:
        return _FROM_AGENT.validate_json(text)
    except ValidationError as error:
        raise BadInputError(f"Unreadable message: {describe_invalid(error.errors())}") from error


def parse_hub_message(text: str | bytes) -> HubMessage:
    return _FROM_HUB.validate_json(text)


class BatchHeader(Frozen):
    """A batch holds what its stream received from `since_host_ns` until its tick."""

    stream: Id
    sequence: Count
    since_host_ns: Int63
    count: Count
    rows: Count
    encoding: Encoding
    size: Count
    device_epoch: Id | None = None
    last: bool = False


class GapReport(Frozen):
    """Why samples are missing from an interval: from one stream, or from all of the agent's."""

    stream: Id | None = None
    since_host_ns: Int63
    until_host_ns: Int63
    cause: Name
    detail: Text = ""


class TickHeader(Frozen):
    run: Id
    sequence: Count
    epoch: Id
    host_ns: Int63
    wall_offset_ns: Int63
    streams: dict[Id, StreamDescription] = Field(default={})
    batches: tuple[BatchHeader, ...] = ()
    gaps: tuple[GapReport, ...] = ()
    probes: tuple[Probe, ...] = ()
    closing: bool = False

    @property
    def since_host_ns(self) -> int:
        starts = [part.since_host_ns for parts in (self.batches, self.gaps) for part in parts]
        return min([self.host_ns, *starts])


@dataclass(frozen=True)
class Tick:
    """All that an agent gathered in about 100 ms: the unit of spooling, sending and acks."""

    header: TickHeader
    payloads: tuple[bytes, ...] = ()

    def to_bytes(self) -> bytes:
        header = self.header.model_dump_json(exclude_defaults=True).encode()
        return b"".join([_HEADER_LENGTH.pack(len(header)), header, *self.payloads])

    @classmethod
    def from_bytes(cls, message: bytes) -> Self:
        start = _HEADER_LENGTH.size
        end = start + int.from_bytes(message[:start], "little")
        if min(end, len(message)) - start > MAX_HEADER_BYTES:
            raise BadInputError(f"A tick's header may have {MAX_HEADER_BYTES // 2**20} MiB at most")
        check_json_values(message[start:end], MAX_JSON_VALUES, "A tick's header")
        try:
            header = TickHeader.model_validate_json(message[start:end])
        except ValidationError as error:
            raise BadInputError(f"Unreadable tick: {describe_invalid(error.errors())}") from error
        edges = list(accumulate((batch.size for batch in header.batches), initial=end))
        if edges[-1] != len(message):
            raise BadInputError(f"A tick of {len(message)} bytes announces {edges[-1]}")
        return cls(header, tuple(message[left:right] for left, right in pairwise(edges)))
