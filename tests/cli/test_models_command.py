import json
import sys

import pytest

from bot.cli.main import main

CONFIG = """{
  secrets: {providers: {vault: {source: "file", path: "key", mode: "singleValue"}}},
  agents: {defaults: {model: "big", models: {"lab/planner": {alias: "big"}, "openai/gpt-x": {}}}},
  models: {providers: {
    Lab: {
      baseUrl: "http://127.0.0.1:9", apiKey: {source: "file", provider: "vault", id: "value"},
      headers: {"X-Team": "${TEAM}", "X-Other": "hush-header"},
      models: [{id: "planner", contextWindow: 64000, cost: {input: 2}}],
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
        "secretref-managed",
        "default,",
        "big",
    ]
