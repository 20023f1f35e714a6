import json
import re
import sys
from unittest.mock import AsyncMock

import pytest
from aiohttp import web

from bot.models import local
from tests.harness import fail
from tests.harness.loopback import json_response, serve
from tests.harness.newcomer import ctrl_c, option

SETUP = ("setup", "--no-discord", "--no-start")


async def test_a_rejected_key_is_explained_and_only_the_working_one_is_saved(newcomer, model_server):
    model_server.override = lambda request: fail(401) if request.api_key != "the-right-key" else None
    answers = [option("OpenAI: paste"), "the-wrong-key", option("OpenRouter: paste"), "the-right-key"]
    done = await newcomer.run(*SETUP, answers=answers)

    assert "openai rejected the API key." in done.stdout
    assert newcomer.dotenv.read_text() == "OPENROUTER_API_KEY='the-right-key'\n"
    assert newcomer.config().default_agent.models[0].startswith("openrouter/")
    assert newcomer.hidden == ["the-wrong-key", "the-right-key"]


async def test_a_provider_known_by_name_takes_a_pasted_key(newcomer, model_server):
    answers = [option("Another provider"), option("groq"), model_server.api_key, "llama-3.3-70b-versatile"]
    await newcomer.run(*SETUP, answers=answers)

    assert newcomer.dotenv.read_text() == f"GROQ_API_KEY='{model_server.api_key}'\n"
    assert newcomer.config().default_agent.models == ("groq/llama-3.3-70b-versatile",)


async def test_a_key_of_such_a_provider_is_used_only_when_it_is_chosen(newcomer, model_server):
    newcomer.env["GROQ_API_KEY"] = model_server.api_key
    assert "There is no model" in (await newcomer.run(*SETUP, "--yes")).stderr

    answers = [option("Another provider"), option("groq"), "y", "llama-3.3-70b-versatile"]
    await newcomer.run(*SETUP, answers=answers)
    assert newcomer.dotenv.read_text() == f"GROQ_API_KEY='{model_server.api_key}'\n"


async def test_a_servers_models_are_offered_once_its_address_and_key_are_right(newcomer, model_server):
    async def listing(request):
        allowed = request.headers.get("Authorization") == "Bearer it's a \\ $key"
        return json_response({"data": [{"id": "small"}, {"id": "org/large"}]}, 200 if allowed else 401)

    app = web.Application()
    app.add_routes([web.get("/v1/models", listing), web.post("/v1/chat/completions", model_server.handle)])
    async with serve(app) as url:
        server, address = option("Another server"), url.removeprefix("http://")
        tries = [server, "ftp://x", server, address, "", server, address, "it's a \\ $key"]
        done = await newcomer.run(*SETUP, answers=[*tries, option("org/large"), ""])

    assert "not a server's address" in done.stdout
    assert "needs a key" in done.stdout
    assert newcomer.config().default_agent.models == ("server/org/large",)
    assert newcomer.config().api_key("main", "server") == "it's a \\ $key"


async def test_a_server_that_lists_nothing_is_asked_for_the_model_by_name(newcomer, model_server):
    await newcomer.run(*SETUP, answers=[option("Ollama"), model_server.base_url, "tiny"])

    assert newcomer.config().default_agent.models == ("ollama/tiny",)


async def test_a_small_ollama_window_is_warned_of_and_taken(newcomer, model_server, monkeypatch):
    monkeypatch.setattr("bot.models.ollama.OllamaWindow._of_loaded_model", AsyncMock(return_value=4096))
    done = await newcomer.run(*SETUP, answers=[option("Ollama"), model_server.base_url, "tiny"])

    assert "only 4,096 tokens" in done.stdout
    assert newcomer.config().default_agent.models == ("ollama/tiny",)


async def test_a_server_can_be_named_with_flags(newcomer, model_server):
    newcomer.env["SERVER_API_KEY"] = model_server.api_key
    done = await newcomer.run(*SETUP, "--yes", "--base-url", model_server.base_url, "--model", "main")

    assert (done.code, [request.api_key for request in model_server.requests]) == (0, [model_server.api_key])
    assert newcomer.config().default_agent.models == ("server/main",)


@pytest.mark.parametrize("fits", [True, False])
async def test_the_embedded_model_is_offered_only_if_memory_allows(newcomer, monkeypatch, fits):
    monkeypatch.setattr(local, "fits_in_memory", lambda: fits)
    done = await newcomer.run(*SETUP, answers=[ctrl_c])

    assert ("No key: run a small model" in done.stdout) == fits


async def test_the_extra_is_added_to_the_running_environment_if_the_person_agrees(newcomer, monkeypatch):
    record = newcomer.home / "asked.json"
    script = f"#!{sys.executable}\nimport json, sys\njson.dump(sys.argv[1:], open({str(record)!r}, 'w'))"
    (uv := newcomer.write("uv", script)).chmod(0o700)
    newcomer.env["UV"] = str(uv)
    monkeypatch.setattr(local, "is_installed", record.exists)
    own_file = [option("A GGUF file"), "~/absent.gguf"]
    done = await newcomer.run(*SETUP, answers=[*own_file, "n", *own_file, "", ctrl_c])

    asked = [re.split("[<>]", argument)[0] for argument in json.loads(record.read_text())]
    assert asked == ["pip", "install", "--python", sys.executable, "huggingface-hub", "xllamacpp"]
    assert done.stdout.count("needs the local extra") == done.stdout.count("was not found") == 1
