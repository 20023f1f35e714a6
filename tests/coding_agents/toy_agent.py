"""A coding agent on the SDK, which does what the last word of a prompt says and notes all that it is sent."""

import asyncio
import json
import os
import sys
from pathlib import Path
from uuid import uuid4

import acp
from acp import schema

NOTES, CAN_LOAD = Path(sys.argv[1]), "--loads" in sys.argv
OPTIONS = [
    schema.PermissionOption(option_id=kind, name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_always", "reject_once")
]


def note(**facts):
    with NOTES.open("a") as notes:
        print(json.dumps({"pid": os.getpid(), **facts}), file=notes)


class Toy:
    login = None

    def on_connect(self, client):
        self.client, self.cancelled, self.usd = client, asyncio.Event(), 0

    async def initialize(self, protocol_version, **_):
        abilities = schema.AgentCapabilities(
            load_session=CAN_LOAD, prompt_capabilities=schema.PromptCapabilities(image="--sees" in sys.argv)
        )
        return schema.InitializeResponse(protocol_version=protocol_version, agent_capabilities=abilities)

    async def authenticate(self, method_id, **_):
        self.login = method_id
        return schema.AuthenticateResponse()

    async def new_session(self, cwd, **_):
        self.id = f"toy-{uuid4().hex[:8]}"
        return schema.NewSessionResponse(session_id=self.id)

    async def load_session(self, cwd, session_id, **_):
        self.id = session_id
        await self.say("Replayed words")
        return schema.LoadSessionResponse()

    async def cancel(self, session_id, **_):
        self.cancelled.set()

    async def prompt(self, session_id, prompt, **_):
        self.cancelled.clear()
        text, images = prompt[0].text, [it.mime_type for it in prompt[1:]]
        note(prompt=text, images=images, session=session_id, login=self.login, variables=dict(os.environ))
        word = text.partition("[Runtime] It is")[0].split()[-1]
        deed = getattr(self, f"do_{word}", None)
        if "schema" in text.lower():  # it gets this right only when it is corrected
            deed = None if text.startswith("[Subagent Task]") else self.do_write
        await (deed() if deed else self.say(f"Did {word}"))
        return schema.PromptResponse(stop_reason="cancelled" if self.cancelled.is_set() else "end_turn")

    async def tell(self, update):
        await self.client.session_update(session_id=self.id, update=update)

    async def say(self, text):
        content = schema.TextContentBlock(type="text", text=text)
        await self.tell(schema.AgentMessageChunk(session_update="agent_message_chunk", content=content))

    async def do_ask(self, **more):
        await self.say("About to build")
        call = {
            "tool_call_id": uuid4().hex,
            "title": "Build",
            "kind": "execute",
            "raw_input": {"run": "make"},
        } | more
        await self.tell(schema.ToolCallStart(session_update="tool_call", **call))
        asked = schema.ToolCallUpdate(tool_call_id=call["tool_call_id"])
        answer = await self.client.request_permission(session_id=self.id, tool_call=asked, options=OPTIONS)
        await self.say(f"Got {getattr(answer.outcome, 'option_id', 'nothing')}")

    async def do_read(self):
        await self.tell(
            schema.ToolCallStart(session_update="tool_call", tool_call_id="1", title="a", kind="read")
        )
        await self.say("Read")

    async def do_explain(self):
        await self.say("Next is **the** `main` file")
        await self.do_read()

    async def do_edit(self):
        change = schema.FileEditToolCallContent(
            type="diff", path="long.txt", new_text="line\n" * 2000 + "end"
        )
        await self.do_ask(kind="edit", content=[change])

    async def do_twice(self):
        await self.do_ask()
        await self.do_ask()

    async def do_bill(self):
        self.usd += 0.25
        cost = schema.Cost(amount=self.usd, currency="USD")
        await self.tell(schema.UsageUpdate(session_update="usage_update", used=1, size=2, cost=cost))
        await self.say("Billed")

    async def do_write(self):
        await asyncio.to_thread(Path("made.txt").write_text, "new\n")
        await self.say('{"made": 1}')

    async def do_wait(self):
        await self.cancelled.wait()

    async def do_hang(self):
        await asyncio.Event().wait()

    async def do_fail(self):
        raise acp.RequestError.auth_required()

    async def do_waste(self):
        await self.do_bill()
        await self.do_fail()

    async def do_crash(self):
        print("Out of cheese", file=sys.stderr, flush=True)
        os._exit(3)


asyncio.run(acp.run_agent(Toy()))
