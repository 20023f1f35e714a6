import asyncio
import subprocess
import sys

from tests.harness.bot_process import PROJECT_ROOT

CHECK = """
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


async def test_the_openai_sdk_is_whole_after_its_types_were_deferred(model_server):
    command = [sys.executable, "-c", CHECK, model_server.base_url]
    ran = await asyncio.to_thread(
        subprocess.run, command, capture_output=True, text=True, env={}, cwd=PROJECT_ROOT
    )
    assert ran.stdout == "OK.\n", ran.stderr
