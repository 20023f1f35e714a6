"""The gateway websocket: sessions, the events they are owed, and outages."""

import asyncio
import json
import uuid
from contextlib import asynccontextmanager, suppress
from enum import IntEnum

from aiohttp import WSMsgType, web
from discord import Intents

from tests.harness.waiting import PATIENCE

CLOSE_UNKNOWN_ERROR = 4000
CLOSE_BAD_TOKEN = 4004
CLOSE_DISALLOWED_INTENTS = 4014


class Op(IntEnum):
    DISPATCH = 0
    HEARTBEAT = 1
    IDENTIFY = 2
    RESUME = 6
    INVALID_SESSION = 9
    HELLO = 10
    HEARTBEAT_ACK = 11


class Connection:
    """One socket. Frames are queued, so that synchronous code can send them in order."""

    def __init__(self, socket):
        self.socket = socket
        self.frames = asyncio.Queue()

    def send(self, op, data=None):
        self.frames.put_nowait(json.dumps({"op": op, "d": data}))

    async def pump(self):
        with suppress(ConnectionError):
            while True:
                await self.socket.send_str(await self.frames.get())


class Session:
    """Outlives its connection, and keeps every event for a RESUME to replay."""

    def __init__(self, intents, connection):
        self.id = uuid.uuid4().hex
        self.intents = intents
        self.connection = connection
        self.frames = []

    def dispatch(self, event, data):
        frame = json.dumps({"op": Op.DISPATCH, "t": event, "s": len(self.frames) + 1, "d": data})
        self.frames.append(frame)
        if self.connection:
            self.connection.frames.put_nowait(frame)


class Gateway:
    def __init__(self, state):
        self.connects = 0
        self.identifies = 0  # refused ones too
        self.resumes = 0
        self.resumes_to_ignore = 0
        self.identifies_to_refuse = 0
        self.resume_path = "/gateway"
        self.heartbeat_seconds = 41.25
        self.sessions = []
        self._state = state
        self._reachable = asyncio.Event()
        self._reachable.set()

    @property
    def connected(self):
        return any(session.connection for session in self.sessions)

    async def wait_until_connected(self, within=PATIENCE):
        await self._state.changes.until(lambda: self.connected, "a gateway session", within)

    async def drop(self, *, resumable=True, code=CLOSE_UNKNOWN_ERROR):
        """Close the socket. If it cannot resume, discord.py pauses 5 s before it identifies again."""
        sockets = [session.connection.socket for session in self.sessions if session.connection]
        for session in self.sessions:
            session.connection = None
        if not resumable:
            self.sessions.clear()
        for socket in sockets:
            await socket.close(code=code)

    @asynccontextmanager
    async def outage(self, *, resumable=True):
        """Drop the socket, and keep the bot from reconnecting until the block ends."""
        self._reachable.clear()
        try:
            await self.drop(resumable=resumable)
            yield
        finally:
            self._reachable.set()

    def dispatch(self, event, data, intent=None):
        for session in self.sessions:
            if intent is None or getattr(session.intents, intent):
                session.dispatch(event, data)
        self._state.changes.notify()

    def dispatch_message(self, event, message):
        intent = "guild_messages" if message.channel.guild_id else "dm_messages"
        for session in self.sessions:
            if getattr(session.intents, intent):
                payload = message.event_payload()
                session.dispatch(event, self._state.censor(message, payload, session.intents.message_content))
        self._state.changes.notify()

    async def handle(self, request):
        self.connects += 1
        await self._reachable.wait()
        socket = web.WebSocketResponse(timeout=1)
        await socket.prepare(request)
        connection = Connection(socket)
        connection.send(Op.HELLO, {"heartbeat_interval": self.heartbeat_seconds * 1000})
        pump = asyncio.create_task(connection.pump())
        try:
            async for frame in socket:
                if frame.type is WSMsgType.TEXT:
                    await self._receive(connection, frame.json())
                    self._state.changes.notify()
        finally:
            for session in self.sessions:
                if session.connection is connection:
                    session.connection = None
            self._state.changes.notify()
            pump.cancel()
            await asyncio.wait([pump])
        return socket

    async def _receive(self, connection, frame):
        match frame["op"]:
            case Op.HEARTBEAT:
                connection.send(Op.HEARTBEAT_ACK)
            case Op.IDENTIFY:
                await self._identify(connection, frame["d"])
            case Op.RESUME if self.resumes_to_ignore:
                self.resumes_to_ignore -= 1
            case Op.RESUME:
                self._resume(connection, frame["d"])

    async def _identify(self, connection, data):
        self.identifies += 1
        state, intents = self._state, Intents(data["intents"])
        if data["token"] not in {state.token, *state.other_tokens}:
            await connection.socket.close(code=CLOSE_BAD_TOKEN)
        elif intents.members or intents.presences or intents.message_content > state.message_content_intent:
            await connection.socket.close(code=CLOSE_DISALLOWED_INTENTS)
        elif self.identifies_to_refuse:
            self.identifies_to_refuse -= 1
            connection.send(Op.INVALID_SESSION, False)
        else:
            session = Session(intents, connection)
            self.sessions = [*(other for other in self.sessions if other.connection), session]
            session.dispatch("READY", self._ready_payload(session))
            session.dispatch("GUILD_CREATE", state.guild_payload())

    def _resume(self, connection, data):
        session = next((known for known in self.sessions if known.id == data["session_id"]), None)
        if session is None:
            connection.send(Op.INVALID_SESSION, False)
            return
        self.resumes += 1
        session.connection = connection
        for frame in session.frames[data["seq"] or 0 :]:
            connection.frames.put_nowait(frame)
        session.dispatch("RESUMED", {})

    def _ready_payload(self, session):
        state = self._state
        return {
            "v": 10,
            "session_id": session.id,
            "resume_gateway_url": f"{state.url.replace('http', 'ws', 1)}{self.resume_path}",
            "user": state.bot.payload(),
            "guilds": [{"id": str(state.guild_id), "unavailable": True}],
            "application": {"id": str(state.bot.id), "flags": state.application_flags},
        }
