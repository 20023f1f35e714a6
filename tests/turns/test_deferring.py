import asyncio
import subprocess
import sys

import pytest

from tests.harness.bot_process import PROJECT_ROOT

OPENAI_CHECK = """
import sys
from bot.models.adapters import ADAPTERS

ADAPTERS["openai-completions"].connect("http://127.0.0.1/v1")
assert "openai.types.batch" not in sys.modules, "nothing was saved"

import openai
from openai.types import Batch, Model
from openai.types.chat import ChatCompletion

for package in (openai, openai.types, openai.types.chat, openai.types.responses, openai.types.shared):
    assert all(hasattr(package, name) for name in getattr(package, "__all__", ()))
    assert not hasattr(package, "NoSuchName")
assert openai.types.responses.Response.model_fields and openai.types.shared.ErrorObject.model_fields

client = openai.OpenAI(base_url=sys.argv[1], api_key="key", max_retries=0)
with client.chat.completions.stream(model="main", messages=[{"role": "user", "content": "Hi"}]) as stream:
    answer = stream.get_final_completion()
assert isinstance(answer, ChatCompletion)
print(answer.choices[0].message.content)
"""

ANTHROPIC_CHECK = """
import sys
from bot.models.adapters import ADAPTERS

ADAPTERS["anthropic-messages"].connect("http://127.0.0.1")
assert not [name for name in sys.modules if name.startswith("anthropic.types.")], "nothing was saved"

import anthropic

assert all(hasattr(anthropic, name) for name in anthropic.__all__)
client = anthropic.Anthropic(base_url=sys.argv[1].removesuffix("/v1"), api_key="key", max_retries=0)
messages = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
try:
    client.models.list()
    sys.exit("there is no such route")
except anthropic.NotFoundError:
    pass
events = client.messages.create(model="main", max_tokens=9, messages=messages, stream=True)
print("".join(event.delta.text for event in events if event.type == "content_block_delta"))
"""


@pytest.mark.parametrize(
    "check",
    [
        pytest.param(OPENAI_CHECK, id="openai"),
        pytest.param(ANTHROPIC_CHECK, id="anthropic"),
    ],
)
async def test_an_sdk_is_whole_for_a_plugin_after_its_types_were_deferred(model_server, check):
    command = [sys.executable, "-c", check, model_server.base_url]
    ran = await asyncio.to_thread(
        subprocess.run, command, capture_output=True, text=True, env={}, cwd=PROJECT_ROOT
    )
    assert ran.stdout == "OK.\n", ran.stderr
