"""The two WebSockets: agents send ticks on one, and dashboards watch the other."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import lru_cache
from itertools import count

from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from deixis import wire
from deixis.errors import ConflictError, DeixisError
from deixis.fields import Frozen
from deixis_server.access.keyring import Bearer
from deixis_server.api.access import admitted
from deixis_server.api.hub import Hub, HubParam
from deixis_server.recording.ingest.writer import Link
from deixis_server.recording.live.pose_preview import Preview, preview
from deixis_server.recording.live.wearables_preview import Wearables, wearables
from deixis_server.recording.preflight.report import RigReport
from deixis_server.scenes.live_preview import LiveScene

log = logging.getLogger(__name__)
router = APIRouter()

_LIVE_INTERVAL_S = 0.1
_NEWS_INTERVAL_S = 0.02
_TIMECODE_EVERY = 25
_POLICY_VIOLATION = 1008


class LiveUpdate(Frozen):
    rig: RigReport
    preview: Preview
    wearables: Wearables = Wearables()
    scene: LiveScene | None = None


async def _accept(hub: Hub, socket: WebSocket) -> Bearer | None:
    bearer = admitted(hub, socket)
    await (socket.accept() if bearer else socket.close(_POLICY_VIOLATION))
    return bearer


async def _next_message(socket: WebSocket) -> str | bytes:
    message = await socket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect(message.get("code", 1006))
    content: str | bytes = message["text"] if message.get("bytes") is None else message["bytes"]
    return content


async def _send(socket: WebSocket, message: Frozen | str) -> None:
    try:
        await socket.send_text(message if isinstance(message, str) else message.model_dump_json())
    except RuntimeError as error:  # Starlette raises this if the socket has just closed.
        raise WebSocketDisconnect from error


async def _send_news(hub: Hub, socket: WebSocket, link: Link) -> None:
    """Sends the agent the current take whenever it changes, and the timecode twice a second."""
    announced: object = ()
    for turn in count():
        session = hub.writer.ingest.recording
        if "take" in link.topics and announced != (announced := session and session.id):
            take = session and wire.Take(session=session.id, name=session.name, take=session.take)
            await _send(socket, wire.TakeNews(recording=take))
        if "timecode" in link.topics and turn % _TIMECODE_EVERY == 0:
            await _send(socket, wire.TimecodeNews(running=hub.preflight.running_timecode()))
        await asyncio.sleep(_NEWS_INTERVAL_S)


@router.websocket(wire.AGENT_PATH)
async def agent(hub: HubParam, socket: WebSocket) -> None:
    if not (bearer := await _accept(hub, socket)):
        return
    acks: asyncio.Queue[wire.Ack] = asyncio.Queue(maxsize=1)

    def replace_ack(ack: wire.Ack) -> None:
        if acks.full():
            acks.get_nowait()  # The newer ack includes the older one.
        acks.put_nowait(ack)

    async def send_acks() -> None:
        while True:
            await _send(socket, await acks.get())

    async def send_commands(outbox: asyncio.Queue[wire.Command]) -> None:
        while True:
            await _send(socket, await outbox.get())

    async def hear() -> str | bytes:
        message = await _next_message(socket)
        if not hub.keyring.holds(bearer):
            raise ConflictError(
                f"The token {bearer.name} was revoked. Start the agent with another DEIXIS_TOKEN."
            )
        return message

    loop = asyncio.get_running_loop()
    link: Link | None = None
    reason = ""
    try:
        hello = await hear()
        link = hub.receiver.admit(hello, lambda ack: loop.call_soon_threadsafe(replace_ack, ack))
        line = hub.receiver.simulators.lines[link.agent]
        await _send(socket, wire.Welcome(database_id=hub.database.capture_id))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(send_acks())
            tasks.create_task(send_commands(line.outbox))
            news = None
            while True:
                if link.topics and news is None:
                    news = tasks.create_task(_send_news(hub, socket, link))
                if pong := hub.receiver.receive(link, await hear()):
                    await _send(socket, pong)
                while link.is_overfull:
                    await asyncio.sleep(0.05)
    except* WebSocketDisconnect:
        pass
    except* DeixisError as errors:
        reason = str(errors.exceptions[0])
        log.warning("Turned an agent away: %s", reason)
        with suppress(WebSocketDisconnect, RuntimeError):
            await _send(socket, wire.Refusal(reason=reason))
            await socket.close(_POLICY_VIOLATION)
    finally:
        if link:
            hub.receiver.dismiss(link, reason)


@lru_cache(maxsize=1)
def _live_update(hub: Hub, _interval: int) -> str:
    """All viewers in an interval share one update, so that many cannot starve a recording."""
    rig = hub.preflight.report()
    arriving = [s.id for s in rig.streams if s.id and s.state in ("live", "not_stored")]
    worn = wearables(hub.rig, [hub.monitor.streams[s] for s in arriving], rig.headsets)
    shown = preview(hub.monitor, arriving)
    update = LiveUpdate(rig=rig, preview=shown, wearables=worn, scene=hub.watcher.latest())
    return update.model_dump_json()


@router.websocket("/api/v1/live")
async def live(hub: HubParam, socket: WebSocket) -> None:
    """Each update waits for a message from the viewer, so none pile up for a frozen browser."""
    if not (bearer := await _accept(hub, socket)):
        return
    with suppress(WebSocketDisconnect):
        while hub.keyring.holds(bearer):
            await _send(socket, _live_update(hub, int(time.monotonic() / _LIVE_INTERVAL_S)))
            await asyncio.gather(asyncio.sleep(_LIVE_INTERVAL_S), _next_message(socket))
        await socket.close(_POLICY_VIOLATION)
