"""The UDP sockets to Motive: one for commands and unicast frames, one for multicast frames."""

import select
import socket
import sys
from contextlib import suppress

from deixis.errors import UnavailableError
from deixis_agents.natnet.packets import MessageId, pack

# Holds a few seconds of frames while the process is not scheduled. The system may grant less.
_RECEIVE_BUFFER_BYTES = 8 * 2**20


class Sockets:
    def __init__(self, server: str, command_port: int, interface: str | None) -> None:
        try:
            self.server_ip = socket.gethostbyname(server)
            self._command_address = (self.server_ip, command_port)
            self.interface = interface or _address_facing(self._command_address)
        except (OSError, UnicodeError) as error:
            raise UnavailableError(
                f"Cannot find a way to {server} ({error}). Check --server and the network cable."
            ) from error
        self._command = _udp_socket()
        self._data: socket.socket | None = None
        self.membership: tuple[str, int] | None = None
        try:
            self._command.bind((self.interface, 0))
        except OSError as error:
            self.close()
            raise UnavailableError(
                f"{self.interface} is not an address of this PC. Give --interface the address of "
                "the network card that faces Motive."
            ) from error

    def close(self) -> None:
        self._command.close()
        self.leave()

    def leave(self) -> None:
        if self._data:
            self._data.close()
        self._data = self.membership = None

    def join(self, group: str, port: int) -> None:
        if self.membership == (group, port):
            return
        self.leave()
        self._data = _udp_socket()
        try:
            self._data.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            # Binding to the group keeps other groups' packets out; Windows does not allow it.
            self._data.bind((self.interface if sys.platform == "win32" else group, port))
            request = socket.inet_aton(group) + socket.inet_aton(self.interface)
            self._data.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
        except OSError as error:
            raise UnavailableError(
                f"Cannot join the multicast group {group}:{port} on {self.interface} ({error}). "
                "Check --interface, or switch Motive to unicast and pass --unicast."
            ) from error
        self.membership = (group, port)

    def send(self, message: MessageId, payload: bytes = b"") -> None:
        # A failed send is treated as a lost packet. The missing answer raises an alarm.
        with suppress(OSError):
            self._command.sendto(pack(message, payload), self._command_address)

    def receive(self, timeout_s: float) -> list[tuple[bytes, str]]:
        """At most one packet a socket, each with its sender's address."""
        sockets = [self._command, self._data] if self._data else [self._command]
        packets = []
        for ready in select.select(sockets, [], [], timeout_s)[0]:
            # Windows reports an earlier send to a closed port here.
            with suppress(BlockingIOError, ConnectionResetError):
                packet, (sender, _) = ready.recvfrom(65_536)
                packets.append((packet, sender))
        return packets


def _udp_socket() -> socket.socket:
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    udp.setblocking(False)
    with suppress(OSError):
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
    return udp


def _address_facing(peer: tuple[str, int]) -> str:
    """Ask the routing table. Connecting a UDP socket sends nothing."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.connect(peer)
        return str(udp.getsockname()[0])
