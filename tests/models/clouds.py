"""Azure, Bedrock and Vertex on loopback: their paths, their sign-in and Bedrock's binary stream."""

import asyncio
import hmac
import json
import re
import struct
import time
from base64 import b64encode
from hashlib import sha256
from urllib.parse import quote, unquote
from zlib import crc32

from aiohttp import web

from tests.models.formats import BY_PATH, Say
from tests.models.server import Error, encode

ACCESS_KEY, SECRET_KEY = "AKIDFAKE", "a-fake-secret-key"

_VERTEX = "/v1/projects/{project}/locations/{region}"
_ROUTES = {
    "/openai/v1/responses": "responses",
    "/openai/v1/chat/completions": "completions",
    "/v1/chat/completions": "completions",
    "/anthropic/v1/messages": "messages",
    f"{_VERTEX}/endpoints/openapi/chat/completions": "completions",
    f"{_VERTEX}/publishers/openai/v1/responses": "responses",
    f"{_VERTEX}/publishers/anthropic/models/{{model}}:streamRawPredict": "vertex",
    "/model/{model}/invoke-with-response-stream": "bedrock",
}
_VERSIONS = {"vertex": ("vertex-2023-10-16", "2026-10-21"), "bedrock": ("bedrock-2023-05-31",)}


def frame(payload, **headers):
    """One message of application/vnd.amazon.eventstream."""
    block = b""
    for name, value in (headers | {"content_type": "application/json"}).items():
        name = f":{name.replace('_', '-')}".encode()
        block += bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value.encode()
    payload = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(block) + len(payload), len(block))
    message = prelude + struct.pack(">I", crc32(prelude)) + block + payload
    return message + struct.pack(">I", crc32(message))


def chunk_frame(event):
    payload = {"bytes": b64encode(json.dumps(event).encode()).decode(), "p": "abcdefgh"}
    return frame(payload, message_type="event", event_type="chunk")


def signed_scope(request, body):
    """The key, region and service of a request whose Signature Version 4 is right."""
    pattern = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    key_id, scope, names, signature = re.fullmatch(pattern, request.headers["Authorization"]).groups()
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = "\n".join(["POST", quote(request.raw_path), "", headers, names, sha256(body).hexdigest()])
    text = ["AWS4-HMAC-SHA256", request.headers["X-Amz-Date"], scope, sha256(canonical.encode()).hexdigest()]
    key = f"AWS4{SECRET_KEY}".encode()
    for part in (*scope.split("/"), "\n".join(text)):
        key = hmac.digest(key, part.encode(), "sha256")
    return (key_id, *scope.split("/")[1:3]) if key.hex() == signature else None


class CloudServer:
    def __init__(self):
        self.reply = Say("Grüße")  # or an Error, or the bytes of a stream
        self.paths, self.headers, self.models, self.signatures = [], [], [], []
        self.tokens, self.token_seconds, self.token_status = 0, 3600, 200
        self.token_wanted, self.may_give_token = asyncio.Event(), asyncio.Event()
        self.may_give_token.set()
        self.app = web.Application()
        self.app.router.add_route("*", "/token", self._token)
        for path, kind in _ROUTES.items():
            self.app.router.add_post(path, self._answer, name=f"{kind}.n{len(self.app.router.routes())}")

    async def _token(self, _):
        """Serves as Google's OAuth endpoint, and as an App Service's identity endpoint."""
        self.token_wanted.set()
        await self.may_give_token.wait()
        if self.token_status != 200:
            error = "invalid_grant" if self.token_status == 400 else "temporarily_unavailable"
            return web.json_response({"error": error}, status=self.token_status)
        self.tokens += 1
        life = {"expires_in": self.token_seconds, "expires_on": int(time.time()) + self.token_seconds}
        return web.json_response({"access_token": f"token-{self.tokens}", "token_type": "Bearer", **life})

    async def _answer(self, request):
        raw = await request.content.read()  # not `request.read`, which would keep it
        kind, body = request.match_info.route.name.partition(".")[0], json.loads(raw)
        self.paths.append(unquote(request.raw_path))
        self.headers.append(request.headers)
        self.models.append(body.get("model"))
        if request.headers.get("Authorization", "").startswith("AWS4"):
            self.signatures.append(signed_scope(request, raw))
        if kind in _VERSIONS:
            streams = body.get("stream", False) == (kind == "vertex")
            if "model" in body or not streams or body.get("anthropic_version") not in _VERSIONS[kind]:
                return web.json_response({"message": "Extra inputs are not permitted"}, status=400)
        if isinstance(self.reply, Error):
            return web.json_response(self.reply.body, status=self.reply.status, headers=self.reply.headers)
        stream = self.reply
        if isinstance(stream, Say):
            events = BY_PATH.get(kind, BY_PATH["messages"])(body, stream)
            stream = b"".join(map(chunk_frame if kind == "bedrock" else encode, events))
        media_type = "application/vnd.amazon.eventstream" if kind == "bedrock" else "text/event-stream"
        await (response := web.StreamResponse(headers={"Content-Type": media_type})).prepare(request)
        for start in range(0, len(stream), 97):  # so that pieces end in the middle of events
            await response.write(stream[start : start + 97])
        return response
