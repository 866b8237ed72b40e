"""The simulated rig: one of every device, playing the demo to the real agents."""

import logging
import signal
import socket
import threading
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, repeat

from deixis.clocks import MILLISECOND_NS
from deixis.errors import DeixisError
from deixis.hub_calls import call
from deixis.ltc.encoder import LtcEncoder
from deixis.timecode import RATES, Label
from deixis_agents.audio.device import Microphones
from deixis_agents.gloves.opengloves import OpenGlove
from deixis_agents.gloves.osc_gloves import OscGloves
from deixis_agents.headset.device import Headset
from deixis_agents.mtc.device import Mtc
from deixis_agents.natnet.device import NatNet
from deixis_agents.osc.receiver import Listener
from deixis_agents.runtime.agent import Agent, AgentSettings, Device
from deixis_agents.simulators import stage, wearables
from deixis_agents.simulators.motive import SimulatedMotive
from deixis_agents.simulators.osc_sender import OscSender
from deixis_agents.simulators.scene import SimulatedScene
from deixis_agents.simulators.script import VOICE_RATE_HZ, load_script, load_voices
from deixis_agents.simulators.serial_line import SerialLine, quarter_frame
from deixis_agents.simulators.sound_card import SimulatedCard

log = logging.getLogger(__name__)

# The agents are not told these latencies. Timecode finds the first, and calibration the second.
CARD_LATENCY_NS = 18 * MILLISECOND_NS
HEADSET_LATENCY_NS = 25 * MILLISECOND_NS

_TIMECODE = (RATES["30"], Label(10, 0, 0, 0))
_HEADSET = "simulated-headset"


def _free_udp_port() -> Listener:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        return Listener(*udp.getsockname())


class SimulatedRig:
    def __init__(self, settings: AgentSettings) -> None:
        """Each agent takes its name as a folder under the given spool."""
        script = load_script()
        scene, voices = stage.DemoStage(script), load_voices(script)
        main, interlocutor = scene.people["main"], scene.people["interlocutor"]
        head = wearables.SimulatedHeadset(main, voices[:, list(scene.people).index("main")])
        hands = wearables.SimulatedGloves(main)
        head_at, hands_at = _free_udp_port(), _free_udp_port()

        zero_ns = self.zero_ns = time.perf_counter_ns()
        motive = SimulatedMotive(scene, rate_hz=stage.RATE_HZ, zero_ns=zero_ns, timecode=_TIMECODE)
        ltc = LtcEncoder(*_TIMECODE, VOICE_RATE_HZ)
        card = SimulatedCard(voices, VOICE_RATE_HZ, zero_ns, ltc, CARD_LATENCY_NS)
        midi = SerialLine(partial(quarter_frame, *_TIMECODE), 4 * float(_TIMECODE[0].fps), zero_ns)
        glove = SerialLine(
            partial(wearables.opengloves_line, interlocutor), wearables.GLOVES_HZ, zero_ns
        )
        self._hardware: list[SimulatedMotive | OscSender | SerialLine] = [
            motive,
            midi,
            glove,
            OscSender(head.frames, wearables.HEADSET_HZ, head_at.port, zero_ns, HEADSET_LATENCY_NS),
            OscSender(hands.frames, wearables.GLOVES_HZ, hands_at.port, zero_ns),
        ]
        # The names say what this is, in every dashboard and export.
        devices: dict[str, Device] = {
            "simulated-motive": NatNet(
                "127.0.0.1", motive.command_port, False, record_takes=True, genlocked=True
            ),
            "synthetic-voices": Microphones(card, dict(enumerate(scene.people, start=1)), 3),
            "simulated-mtc": Mtc(midi.port),
            _HEADSET: Headset(head_at),
            "simulated-gloves": OscGloves(hands_at),
            "simulated-opengloves": OpenGlove(glove.port, "right", "interlocutor"),
            "simulated-scene": SimulatedScene(settings.hub, settings.token, zero_ns),
        }
        self._settings = settings
        self._stopping = threading.Event()
        self._agents = [
            Agent(device, replace(settings, name=name, spool=settings.spool / name))
            for name, device in devices.items()
        ]

    def stop(self) -> None:
        self._stopping.set()
        for agent in self._agents:
            agent.stop()

    def run(self) -> None:
        """Until `stop`, Ctrl-C or SIGTERM. If one part fails, all end with its error."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self.stop())
        threading.Thread(target=self._calibrate, daemon=True).start()
        with ThreadPoolExecutor(len(self._hardware) + len(self._agents)) as pool:
            devices = [pool.submit(each.run) for each in self._hardware]
            agents = [pool.submit(agent.run) for agent in self._agents]
            # Windows delivers Ctrl-C only between waits.
            while not wait(devices + agents, timeout=0.5, return_when=FIRST_COMPLETED).done:
                pass
            self.stop()
            # The agents go first, so that none finds its device unplugged.
            wait(agents)
            for each in self._hardware:
                each.stopping.set()
        for part in devices + agents:
            part.result()

    def _calibrate(self) -> None:
        """Calibrate the headset as the operator would, so that the demo is ready to record."""
        ask = partial(call, self._settings.hub, self._settings.token)
        # The opening of the loop suits a short calibration. Later moves need a long one.
        spans_s = chain([4], repeat(10))
        while not self._stopping.wait(0.25):
            with suppress(DeixisError):  # The agents already report an absent hub.
                for headset in ask("GET", "/rig")["headsets"]:
                    if not headset["stream"].startswith(_HEADSET):
                        continue
                    if headset["state"] != "uncalibrated":
                        return
                    try:
                        ask("POST", "/calibrations", {"wearer": "main", "seconds": next(spans_s)})
                    except DeixisError as error:
                        log.info("The demo will try again to calibrate its headset: %s", error)
