"""A team whose members add up over their own sockets, in a binary tree.

Sums go up to member 0 in a fixed order and its result comes back down, so all get the same bits. A member
that stops closes its sockets, which stops its neighbours and so the whole team.
"""

import hmac
import socket
import ssl
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from steadyrank.core.errors import SteadyrankError
from steadyrank.core.team import Summable, Team, Traffic

Result = TypeVar("Result")
_GLANCE = 0.25  # seconds between looks at whether the job is still wanted
_CONNECT_SECONDS = 10.0
_HEADER = struct.Struct("<Qcc6x")  # bytes, type and operation, which members that are in step agree on


class TreeTeam(Team):
    remote = True

    def __init__(self, index: int, size: int, check: Callable[[], None]) -> None:
        """`check` raises once the job is no longer wanted."""
        self.index, self.size, self.check, self.traffic = index, size, check, Traffic()
        self.parent: list[socket.socket] = []
        self.children: list[socket.socket] = []

    def call_parent(self, address: tuple[str, int], secret: bytes, tls: ssl.SSLContext | None) -> None:
        link = socket.create_connection(address, _CONNECT_SECONDS)
        link = _tuned(tls.wrap_socket(link, do_handshake_on_connect=False) if tls else link)
        self.parent.append(link)
        self._send(link, secret + bytes([self.index % 2]))

    def admit_children(self, door: socket.socket, secret: bytes, tls: ssl.SSLContext | None) -> None:
        """Callers that do not know the job's secret are turned away."""
        door.settimeout(_GLANCE)
        while len(self.children) < min(self.size - 2 * self.index - 1, 2):
            link, _ = self._patiently(door.accept)
            link.settimeout(_CONNECT_SECONDS)
            with suppress(OSError):
                link = tls.wrap_socket(link, server_side=True) if tls else link
                with link.makefile("rb", buffering=0) as stream:
                    greeting = stream.read(len(secret) + 1) or b""
                if len(greeting) > len(secret) and hmac.compare_digest(greeting[:-1], secret):
                    self.children.insert(1 - greeting[-1], _tuned(link))
                    continue
            link.close()

    def close(self) -> None:
        for link in self.parent + self.children:
            link.close()
        self.parent, self.children = [], []

    def total(self, share: Summable) -> Summable:
        if isinstance(share, np.ndarray):
            return self._reduce(np.array(share, order="C"), np.add)  # type: ignore[return-value]
        kind: Any = type(share)
        return kind(self._reduce(np.array([share], float), np.add)[0])

    def largest(self, share: float) -> float:
        return float(self._reduce(np.array([share], float), np.maximum)[0])

    def _reduce(self, array: NDArray, operation: np.ufunc) -> NDArray:
        self.check()
        started = time.perf_counter()
        header = _HEADER.pack(array.nbytes, array.dtype.char.encode(), operation.__name__[:1].encode())
        for link in self.children:
            if self._receive(link, np.empty(_HEADER.size, np.uint8)).tobytes() != header:
                raise SteadyrankError(
                    "the workers fell out of step; they need the same software and processors"
                )
            operation(array, self._receive(link, np.empty_like(array)), out=array)
        for link in self.parent:
            self._send(link, header + array.tobytes())
            self._receive(link, array)
        for link in self.children:
            self._send(link, _bytes_of(array))
        self.traffic.exchanges += 1
        self.traffic.bytes_summed += array.nbytes
        self.traffic.seconds += time.perf_counter() - started
        return array

    def _send(self, link: socket.socket, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        self.traffic.bytes_sent += len(rest)
        while rest:
            rest = rest[self._patiently(link.send, rest) :]

    def _receive(self, link: socket.socket, array: NDArray) -> NDArray:
        rest = _bytes_of(array)
        while rest:
            if not (count := self._patiently(link.recv_into, rest)):
                raise ConnectionError("another worker left the job")
            rest = rest[count:]
        return array

    def _patiently(self, action: Callable[..., Result], *arguments: Any) -> Result:
        while True:
            try:
                return action(*arguments)
            except TimeoutError:
                self.check()
            except OSError as error:
                raise ConnectionError(f"the link to another worker broke ({error})") from None


def _tuned(link: socket.socket) -> socket.socket:
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    link.settimeout(_GLANCE)
    return link


def _bytes_of(array: NDArray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
