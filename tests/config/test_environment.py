import os

import pytest

from bot.config.loading import load_config
from bot.core.errors import ConfigError

KEY = {"OPENAI_API_KEY": "openai-key-from-env"}
LAB = {"baseUrl": "http://127.0.0.1:1/v1", "apiKey": "${LAB_KEY}"}


def named(text):
    return {"agents": {"list": [{"id": "main", "name": text}]}}


def test_a_dotenv_file_alone_is_enough(tmp_path):
    home = tmp_path / ".threadwright"
    home.mkdir()
    (home / ".env").write_bytes(b"\xef\xbb\xbfDISCORD_BOT_TOKEN='a.b.c'\r\nexport GEMINI_API_KEY=g-key\r\n")
    before = dict(os.environ)
    config = load_config(environ={"HOME": str(tmp_path)})
    assert config.account("default").token.get_secret_value() == "a.b.c"
    assert config.api_key("main", "google") == "g-key"
    assert (config.path, config.state_dir) == (home / "config.json5", home)
    assert config.default_agent.workspace == home / "workspace"
    assert os.environ == before


def test_the_argument_beats_the_variable_and_a_named_file_must_exist(tmp_path):
    (tmp_path / "a.json5").write_text("{}")
    environ = KEY | {
        "HOME": str(tmp_path),
        "THREADWRIGHT_CONFIG": "~/b.json5",
        "THREADWRIGHT_STATE_DIR": "~/s",
    }
    assert load_config(tmp_path / "a.json5", environ).state_dir == tmp_path / "s"
    with pytest.raises(ConfigError, match=r"Cannot read .*b\.json5"):
        load_config(None, environ)


def test_the_environment_beats_dotenv_which_beats_the_file(load, tmp_path):
    (tmp_path / ".env").write_text("A=dotenv\nB=dotenv\n")
    written = """{
      env: {A: "file", C: "file", vars: {B: "file", D: "${A}!", UNUSED: "${UNSET}"}},
      agents: {list: [{id: "main", name: "${A} ${B} ${C} ${D}"}]},
    }"""
    assert load(written, KEY | {"A": "process"}).default_agent.name == "process dotenv file process!"


def test_a_broken_dotenv_line_is_named_but_not_shown(load, tmp_path):
    (tmp_path / ".env").write_text("A=1\n\n\nTOKEN is hunter2hunter2\n")
    with pytest.raises(ConfigError, match=r"\.env, line 4: expected NAME=value\.$"):
        load("{}")


def test_only_unescaped_upper_case_names_are_replaced_and_only_once(build):
    config = build(named("$${A} ${a} $A ${A}"), KEY | {"A": "${B}"})
    assert config.default_agent.name == "${A} ${a} $A ${B}"


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (named("${GONE}"), "agents.list[0].name: needs the variable GONE"),
        ({"channels": {"discord": {"token": "$GONE"}}}, "channels.discord.token: needs the variable GONE"),
        ({"channels": {"discord": {"allowFrom": ["1", "${GONE}"]}}}, "allowFrom[1]: needs the variable GONE"),
        (
            {"models": {"providers": {"lab": LAB}}, "agents": {"defaults": {"model": "lab/x"}}},
            "models.providers.lab.apiKey: needs the variable LAB_KEY",
        ),
    ],
)
def test_an_unset_variable_is_an_error_where_it_is_needed(refusal, data, complaint):
    report = refusal(data)
    assert complaint in report
    assert "\n" not in report


def test_an_unset_variable_is_harmless_elsewhere(build):
    channels = {"discord": {"enabled": False, "token": "${GONE}"}, "telegram": {"botToken": "${GONE}"}}
    config = build({"channels": channels, "models": {"providers": {"lab": LAB}}})
    assert config.account("default").token is None
    assert "LAB_KEY" in config.warnings[1]


def test_variables_named_like_sections_change_nothing(build, monkeypatch):
    monkeypatch.setenv("tools", '{"profile": "minimal"}')
    assert build({}).tools.profile == "full"


def test_secrets_are_gathered_from_everywhere_and_never_shown(load, tmp_path):
    (tmp_path / ".env").write_text("OPENAI_API_KEY=secret-overridden\nCOLOUR=ultramarine\n")
    written = """{
      env: {NOTES_PASSWORD: "secret-declared"},
      models: {providers: {
        lab: {baseUrl: "http://lab", apiKey: "${ODD}", headers: {Authorization: "Bearer secret-header"}},
        ollama: {apiKey: "ollama", headers: {"X-Team": "research-team"}},
      }},
      channels: {discord: {token: " Bot secret-discord "}, telegram: {botToken: "secret-ignored"}},
    }"""
    environ = {"OPENAI_API_KEY": "secret-env", "ODD": "secret-odd", "DB": "pg://me:secret-url@db/x"}
    config = load(written, environ)
    places = ["overridden", "declared", "header", "discord", "ignored", "env", "odd", "url"]
    assert config.secrets == {f"secret-{place}" for place in places}
    assert config.account("default").token.get_secret_value() == "secret-discord"
    assert "secret-" not in repr(config)


def test_errors_do_not_echo_secrets(refusal):
    data = {
        "agents": {"defaults": {"model": "${OPENAI_API_KEY}", "maxConcurrent": "pasted-secret"}},
        "channels": {"discord": {"token": ["pasted-secret"], "allowFrom": ["pasted-secret"]}},
    }
    report = refusal(data, KEY)
    assert "4 problems" in report
    assert "pasted-secret" not in report
    assert KEY["OPENAI_API_KEY"] not in report
