"""The browser's only way out: a SOCKS5 proxy on loopback that looks names up, checks and connects.

Chromium never learns an address, so nothing that a page starts can reach one that was not checked.
"""

import asyncio
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from aiohappyeyeballs import start_connection

from bot.core.background import Background, first_of
from bot.tools.web.addresses import public_socket

MOST_CONNECTIONS = 256
CONNECT_SECONDS = 20
_REMEMBERED_FAULTS = 100

_HOST = "127.0.0.1"
_NO_PASSWORD = b"\5\0"
_CONNECT_BY_NAME = b"\5\1\0\3"  # Chromium writes even an address as a name
_CONNECTED, _FAILED = (b"\5%c\0\1" % code + bytes(6) for code in (0, 1))
_ESTABLISHED = "01"
_SOCKETS = Path("/proc/net/tcp")


class Proxy:
    def __init__(self, *, private: bool) -> None:
        self.url = ""
        self.faults: dict[str, OSError] = {}  # by host, since Chromium reports them all alike
        self._private = private
        self._links = Background()
        self._room = asyncio.Semaphore(MOST_CONNECTIONS)
        self._server: asyncio.Server | None = None

    @asynccontextmanager
    async def listening(self) -> AsyncIterator["Proxy"]:
        self._server = await asyncio.start_server(self._accept, _HOST, 0)
        self.url = f"socks5://{_HOST}:{self._server.sockets[0].getsockname()[1]}"
        try:
            yield self
        finally:
            self._server.close()
            await self.cut()

    async def cut(self) -> None:
        """Ends all traffic, but keeps the port, which another program could otherwise take."""
        self._room = asyncio.Semaphore(0)
        await self._links.close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._room.locked():
            writer.close()
        else:
            self._links.start(self._serve(reader, writer)).add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError):
            async with self._room:
                ports = (writer.get_extra_info(end)[1] for end in ("peername", "sockname"))
                if not await asyncio.to_thread(_is_our_users, *ports):
                    return
                host, port = await asyncio.wait_for(_destination(reader, writer), CONNECT_SECONDS)
                try:
                    far_reader, far_writer = await asyncio.wait_for(
                        self._connect(host, port), CONNECT_SECONDS
                    )
                except OSError as fault:
                    self.faults = dict([*self.faults.items(), (host, fault)][-_REMEMBERED_FAULTS:])
                    writer.write(_FAILED)
                    return
                with closing(far_writer):
                    writer.write(_CONNECTED)
                    await first_of(_relay(reader, far_writer), _relay(far_reader, writer))

    async def _connect(self, host: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        self.faults.pop(host, None)
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
        factory = None if self._private else public_socket
        connected = await start_connection(found, happy_eyeballs_delay=0.25, socket_factory=factory)
        return await asyncio.open_connection(sock=connected)


async def _destination(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> tuple[str, int]:
    _version, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(_NO_PASSWORD)
    request = await reader.readexactly(5)
    if not request.startswith(_CONNECT_BY_NAME):
        raise ValueError("not a request of Chromium's")
    host = await reader.readexactly(request[-1])
    return host.decode("ascii"), int.from_bytes(await reader.readexactly(2))


async def _relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while (piece := await reader.read(2**16)) and not writer.is_closing():
        writer.write(piece)
        await writer.drain()


def _is_our_users(their_port: int, our_port: int) -> bool:
    """Chromium cannot give a SOCKS proxy a password, but Linux tells whose a socket is."""
    if sys.platform != "linux":
        return True
    host = int.from_bytes(socket.inet_aton(_HOST), sys.byteorder)
    ends = f" {host:08X}:{their_port:04X} {host:08X}:{our_port:04X} {_ESTABLISHED} "
    for _ in range(3):  # the list can skip a row while sockets come and go
        if row := _SOCKETS.read_text().partition(ends)[2]:
            _queues, _timer, _retransmits, user, _rest = row.split(maxsplit=4)
            return int(user) == os.geteuid()
    return False
