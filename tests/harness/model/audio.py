"""The scripted model's audio API."""

import asyncio
from dataclasses import dataclass, field

from aiohttp import web

PATHS = ("/v1/audio/transcriptions", "/openai/deployments/{deployment}/audio/transcriptions")


@dataclass
class AudioRequest:
    url: str
    headers: object
    fields: dict
    filename: str
    data: bytes = field(repr=False)
    hung_up: bool = False


class ScriptedAudio:
    """Gives `answers` in turn, and then repeats the last. Each is a body, or a status and a body."""

    def __init__(self, changes):
        self.answers = [{"text": "Call the doctor."}]
        self.requests = []
        self.may_answer = asyncio.Event()  # cleared, it keeps every request waiting
        self.may_answer.set()
        self._changes = changes

    async def wait_for(self, count=1):
        await self._changes.until(lambda: len(self.requests) >= count, f"audio request {count}")

    async def handle(self, http_request):
        fields = dict(await http_request.post())
        file = fields.pop("file")
        with file.file as stream:
            request = AudioRequest(
                http_request.path_qs, http_request.headers, fields, file.filename, stream.read()
            )
        answer = self.answers[min(len(self.requests), len(self.answers) - 1)]
        self.requests.append(request)
        self._changes.notify()
        try:
            await self.may_answer.wait()
        except asyncio.CancelledError:
            request.hung_up = True
            self._changes.notify()
            raise
        status, body = answer if isinstance(answer, tuple) else (200, answer)
        return web.json_response(body, status=status, headers={"retry-after-ms": "1"})
