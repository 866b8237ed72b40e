"""Sends a turning head to `deixis agent headset`, and answers its pings. Takes the port."""

import itertools
import math
import socket
import sys
import threading
import time

from pythonosc.osc_message import OscMessage
from pythonosc.osc_message_builder import OscMessageBuilder

agent = ("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 9015)
udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
udp.bind(("127.0.0.1", 0))


def send(address, number, *values):
    message = OscMessageBuilder(address)
    message.add_arg(number, "i")
    message.add_arg(time.perf_counter(), "d")
    for value in values:
        message.add_arg(value, "f")
    udp.sendto(message.build().dgram, agent)


def answer_pings():
    while True:
        try:
            send("/deixis/pong", OscMessage(udp.recv(1024)).params[0])
        except ConnectionResetError:  # Windows says so while the agent is not running.
            continue


threading.Thread(target=answer_pings, daemon=True).start()
for frame in itertools.count():
    half_turn = 0.3 * math.sin(time.perf_counter())
    send("/deixis/head", frame, 1, 0, 1.6, 0, 0, math.sin(half_turn), 0, math.cos(half_turn))
    time.sleep(1 / 72)
