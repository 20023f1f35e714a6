"""SecretRefs, with real files and real programs."""

import json
import os

import pytest

SECRET = "lab-key-0123456789"
ANSWER = json.dumps({"protocolVersion": 1, "values": {"lab": SECRET}})


def ref(source, name, provider="store"):
    return {"source": source, "provider": provider, "id": name}


def lab(key, store=None, *, used=True, **more):
    return {
        "secrets": {"providers": {"store": store} if store else {}},
        "models": {"providers": {"lab": {"baseUrl": "http://127.0.0.1:9", "apiKey": key, **more}}},
        "agents": {"defaults": {"model": "lab/one"} if used else {}},
    }


@pytest.fixture
def program(tmp_path):
    def program(script, **settings):
        (file := tmp_path / "my keys").write_text(f"#!/bin/sh\n{script}\n")
        file.chmod(0o700)
        return {"source": "exec", "command": str(file), **settings}

    return program


def test_a_variable_needs_no_provider_and_is_hidden_whatever_its_name(build):
    config = build(lab(ref("env", "PLAIN", "default")), {"PLAIN": SECRET})
    assert config.api_key("main", "lab") == SECRET
    assert config.redact(f"is {SECRET}") == "is [redacted]"


@pytest.mark.parametrize(
    ("content", "mode", "name"),
    [
        (json.dumps({"a/b": [{"~": SECRET}]}), "json", "/a~1b/0/~0"),
        (f'\ufeff{{\r\n"lab": "{SECRET}"}}', "json", "/lab"),
        (f"{SECRET}\r\n", "singleValue", "value"),
    ],
)
def test_a_file_gives_keys_and_headers(build, tmp_path, content, mode, name):
    (tmp_path / "clés").write_bytes(content.encode())
    store = {"source": "file", "path": "~/clés", "mode": mode}
    config = build(lab(ref("file", name), store, headers={"X-Team": ref("file", name)}))
    assert config.api_key("main", "lab") == config.providers["lab"].headers["X-Team"] == SECRET


@pytest.mark.parametrize(
    ("content", "name", "store", "complaint"),
    [
        (SECRET, "/lab", {}, "needs JSON in"),
        (json.dumps({"lab": {"key": SECRET}}), "/lab", {}, 'finds no text under "/lab"'),
        ("{}", "lab", {}, "must have a JSON pointer"),
        (SECRET, "lab", {"mode": "singleValue"}, 'must have the id "value"'),
        ("{}", "/lab", {"path": "~/gone"}, "No such file"),
        ("{}", "/lab", {"allowlist": ["/other"]}, "not in the allowlist"),
        ("{}", "/lab", {"source": "env"}, 'needs secrets.providers.store, with the source "file"'),
    ],
)
def test_a_failed_look_up_names_its_cause_and_no_content(refusal, tmp_path, content, name, store, complaint):
    (tmp_path / "keys").write_text(content)
    report = refusal(lab(ref("file", name), {"source": "file", "path": "~/keys", **store}))
    assert "models.providers.lab.apiKey" in report
    assert complaint in report
    assert SECRET not in report


def test_a_program_gets_the_request_and_only_the_variables_passed(build, program, tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVATE", "no")
    script = f"read -r asked; echo \"$asked $1 $PASSED$PRIVATE$HOME\" > {tmp_path}/seen; echo '{ANSWER}'"
    store = program(script, args=["get"], passEnv=["PASSED"])
    config = build(lab(ref("exec", "lab"), store), {"PASSED": "yes", "PRIVATE": "no"})
    assert config.api_key("main", "lab") == SECRET
    request = '{"protocolVersion": 1, "provider": "store", "ids": ["lab"]}'
    assert (tmp_path / "seen").read_text() == f"{request} get yes\n"


@pytest.mark.parametrize(
    ("script", "settings", "complaint"),
    [
        (f"echo {SECRET}; echo {SECRET} >&2; exit 3", {}, "exit code 3"),
        (f"echo {SECRET}", {}, "needs JSON in the output"),
        ("echo '{}'", {}, "protocolVersion"),
        (f"yes {SECRET}", {}, "more than 1 MiB"),
        ("sleep 600", {"timeoutMs": 50}, "no answer"),
        ("exec >&-; sleep 600", {"timeoutMs": 50}, "no answer"),
        ("", {"command": os.devnull}, "cannot run"),
    ],
)
def test_a_program_that_misbehaves_is_ended_and_not_quoted(
    refusal, program, capfd, script, settings, complaint
):
    report = refusal(lab(ref("exec", "lab"), program(script, **settings)))
    assert complaint in report
    assert SECRET not in report + capfd.readouterr().err


def test_a_ref_is_fatal_only_where_it_is_needed(build, program, tmp_path):
    document = lab(ref("env", "GONE", "default"), program(f"echo > {tmp_path}/ran"), used=False)
    document["channels"] = {"discord": {"accounts": {"spare": {"enabled": False, "token": ref("exec", "a")}}}}
    (warning,) = build(document).warnings
    assert "models.providers.lab.apiKey needs the variable GONE" in warning
    assert not (tmp_path / "ran").exists()


def test_auth_profiles_take_refs_in_the_order_of_the_config(build, refusal, tmp_path):
    profiles = {
        "a": {"provider": "anthropic", "keyRef": ref("env", "A", "default")},
        "b": {"provider": "anthropic", "tokenRef": {"source": "env", "id": "B"}},
    }
    (folder := tmp_path / "state/agents/main/agent").mkdir(parents=True)
    (folder / "auth-profiles.json").write_text(json.dumps({"profiles": profiles}))
    config = build({"auth": {"order": {"anthropic": ["b"]}}}, {"B": SECRET})
    assert config.api_key("main", "anthropic") == SECRET
    assert SECRET in config.secrets
    assert "needs the variable A" in refusal({"agents": {"defaults": {"model": "anthropic/claude-x"}}})
    assert "needs the variable A" in refusal({})


def test_a_secrets_file_may_not_be_in_a_workspace(refusal):
    store = {"source": "file", "path": "workspace/keys.json"}
    assert "keys.json, which the agent must not reach" in refusal(lab(ref("file", "/a"), store, used=False))


def test_gateway_settings_without_effect_say_what_happens_instead(build):
    assert build({"gateway": {"mode": "local", "bind": "loopback"}}).warnings == []
    bind, auth = build({"gateway": {"bind": "lan", "auth": {"token": ref("env", "GONE")}}}).warnings
    assert "only on 127.0.0.1" in bind
    assert "always needs the token" in auth
