import asyncio
import json
import sys

import pytest
from aiohttp import web

from bot.cli.main import main
from tests.harness.loopback import json_response, serve

CONFIG = """{
  secrets: {providers: {vault: {source: "file", path: "key", mode: "singleValue"}}},
  agents: {defaults: {model: "big", models: {"lab/planner": {alias: "big"}, "openai/gpt-x": {}}}},
  models: {providers: {
    Lab: {
      baseUrl: "http://127.0.0.1:9", apiKey: {source: "file", provider: "vault", id: "value"},
      headers: {"X-Team": "${TEAM}", "X-Other": "hush-header"},
      models: [{id: "planner", contextWindow: 64000, maxTokens: 4000, cost: {input: 2}}],
    },
    google: {apiKey: "hush-written"},
    openrouter: {apiKey: {source: "env", id: "TEAM"}},
  }},
}"""


@pytest.fixture
def models(tmp_path, monkeypatch, capsys):
    (tmp_path / "config.json5").write_text(CONFIG)
    (tmp_path / "key").write_text("hush-file")
    monkeypatch.setattr(
        "os.environ", {"HOME": str(tmp_path), "TEAM": "hush-team", "OPENAI_API_KEY": "hush-env"}
    )

    def models(*flags):
        monkeypatch.setattr(
            sys, "argv", ["threadwright", "models", f"--config={tmp_path}/config.json5", *flags]
        )
        main()
        output = capsys.readouterr().out
        assert "hush" not in output
        return output

    return models


def test_json_has_the_catalogue_and_a_marker_for_each_secret(models):
    catalogue = json.loads(models("--json"))
    assert [(it["ref"], it["aliases"], it["cost"]) for it in catalogue["models"]] == [
        ("lab/planner", ["big"], {"input": 2}),
        ("openai/gpt-x", [], None),
    ]
    assert {name: it["apiKey"] for name, it in catalogue["providers"].items() if it["apiKey"]} == {
        "lab": "secretref-managed",
        "openai": "secretref-env:OPENAI_API_KEY",
        "openrouter": "secretref-env:TEAM",
        "google": "[redacted]",
    }
    assert catalogue["providers"]["lab"]["headers"] == {
        "X-Team": "secretref-env:TEAM",
        "X-Other": "[redacted]",
    }


def test_the_table_marks_the_default(models):
    assert models().splitlines()[1].split() == [
        "lab/planner",
        "64,000",
        "4,000",
        "2,",
        "0",
        "secretref-managed",
        "default,",
        "big",
    ]


async def test_the_table_has_the_servers_figures_and_says_what_is_assumed(models, tmp_path):
    async def listing(_):
        return json_response({"data": [{"id": "big", "context_length": 96_000, "max_output_tokens": 12_000}]})

    app = web.Application()
    app.add_routes([web.get("/v1/models", listing)])
    async with serve(app) as url:
        lab = {"baseUrl": f"{url}/v1", "models": [{"id": "big"}, {"id": "odd", "cost": 0}]}
        config = {"models": {"mode": "replace", "providers": {"lab": lab}}}
        (tmp_path / "config.json5").write_text(json.dumps(config))
        _, big, odd, _, assumed, advice = (await asyncio.to_thread(models)).splitlines()

    assert big.split()[:4] == ["lab/big", "96,000", "12,000", "assumed"]
    assert odd.split()[:6] == ["lab/odd", "128,000", "(assumed)", "default", "0,", "0"]
    assert assumed.startswith("lab/big has no known price")
    assert "models.providers.lab.models" in advice
