import json

import pytest

from tests.harness.newcomer import ctrl_c, option

SETUP = ("setup", "--no-discord", "--no-start")
PASTE = [option("OpenAI: paste"), "the-new-key"]


async def test_an_earlier_config_and_earlier_secrets_are_kept(newcomer):
    earlier = "\ufeff// Mine, née 2026\r\n{ gateway: { port: 1234 } }"
    newcomer.write(".threadwright/config.json5", earlier)
    newcomer.write(".threadwright/config.json5.old-1", "older still")
    newcomer.write(".threadwright/.env", "\ufeff# Keys\r\n\r\nexport OPENAI_API_KEY=the-old-key\r\nCAFE='é'")
    await newcomer.run(*SETUP, answers=PASTE)

    assert newcomer.config().gateway.port == 1234
    assert (newcomer.state_dir / "config.json5.old-1").read_text() == "older still"
    assert (newcomer.state_dir / "config.json5.old-2").read_bytes() == earlier.encode()
    kept = "# Keys\n\n# export OPENAI_API_KEY=the-old-key\nCAFE='é'\n"
    assert newcomer.dotenv.read_text() == f"{kept}OPENAI_API_KEY='the-new-key'\n"


async def test_a_second_setup_that_changes_nothing_writes_nothing(newcomer, discord_server):
    await newcomer.run("setup", "--no-start", answers=[discord_server.token, "", *PASTE])
    before = newcomer.files()

    assert (await newcomer.run("setup", "--yes")).code == 0
    assert newcomer.files() == before


@pytest.mark.parametrize("answered", range(4))
async def test_ctrl_c_at_any_question_leaves_nothing(newcomer, discord_server, answered):
    done = await newcomer.run("setup", answers=[*[discord_server.token, "", *PASTE][:answered], ctrl_c])

    assert (done.code, list(newcomer.home.iterdir())) == (130, [])


async def test_ctrl_c_while_saving_leaves_nothing(newcomer, monkeypatch):
    monkeypatch.setattr("bot.cli.setup.saving.commented", ctrl_c)
    done = await newcomer.run(*SETUP, answers=PASTE)

    assert (done.code, list(newcomer.state_dir.iterdir())) == (130, [])


@pytest.mark.parametrize("command", [(), ("setup",)])
async def test_a_broken_config_is_reported_and_left_alone(newcomer, command):
    newcomer.write(".threadwright/config.json5", "{ gateway: ")
    before = newcomer.files()
    done = await newcomer.run(*command, answers=[])

    assert (done.code, "line 1" in done.stderr, newcomer.files()) == (78, True, before)


async def test_openclaw_is_taken_over_without_being_touched(newcomer, discord_server):
    discord = {"token": discord_server.token, "allowFrom": [str(discord_server.member.id)]}
    theirs = {
        "agents": {
            "defaults": {"model": "openai/theirs"},
            "list": [{"id": "main"}, {"id": "ops", "workspace": "~/ops"}],
        },
        "channels": {
            "discord": {"$include": "discord.json"},
            "telegram": {"botToken": "telegram-secret", "groups": {}},
        },
    }
    profiles = {"profiles": {"openai:default": {"provider": "openai", "key": "key-of-a-profile"}}}
    newcomer.write(".openclaw/openclaw.json", json.dumps(theirs))
    newcomer.write(".openclaw/discord.json", json.dumps(discord))
    newcomer.write(".openclaw/agents/main/agent/auth-profiles.json", json.dumps(profiles))
    newcomer.write(".openclaw/workspace/SOUL.md", "Be kind.")
    newcomer.write("ops/notes/today.md", "All is up.")
    before = newcomer.files()
    answers = ["y", option("Keep openai/theirs"), option("I don't know")]
    done = await newcomer.run("setup", "--no-start", answers=answers)

    config = newcomer.config()
    assert before.items() <= newcomer.files().items()
    assert all(path.is_relative_to(newcomer.state_dir) for path in newcomer.files().keys() - before.keys())
    assert "Ignoring unknown keys: channels.telegram.groups" in done.stdout
    assert "on the host only once approved (tools.exec)" in done.stdout
    assert config.accounts["default"].allow_from == (str(discord_server.member.id),)
    assert (config.default_agent.workspace / "SOUL.md").read_text() == "Be kind."
    assert (config.agents_by_id["ops"].workspace / "notes/today.md").read_text() == "All is up."
    for secret in (discord_server.token, "telegram-secret", "key-of-a-profile"):
        assert secret in newcomer.dotenv.read_text()
        assert secret not in newcomer.config_path.read_text() + done.stdout


async def test_a_url_with_a_secret_moves_to_the_dotenv_and_one_with_a_variable_stays(newcomer):
    notes, pager = "http://127.0.0.1:1/mcp?token=secret-in-a-query", "slack://secret-in/a/path"
    settings = {
        "mcp": {"servers": {"notes": {"url": notes}}},
        "channels": {"pager": {"url": pager}},
        "storage": {"url": "postgresql://bot:${DB_PASSWORD}@127.0.0.1:1/bot"},
    }
    theirs = newcomer.write(".openclaw/openclaw.json", json.dumps(settings))
    newcomer.write(".openclaw/.env", "DB_PASSWORD=hunter22")
    await newcomer.run(*SETUP, "--from-openclaw", theirs, answers=PASTE)

    config = newcomer.config()
    assert "secret-in" not in newcomer.config_path.read_text()
    assert config.mcp.servers["notes"].url.get_secret_value() == notes
    assert config.channels.outbound("pager").url.get_secret_value() == pager
    assert config.storage.url.get_secret_value() == "postgresql://bot:hunter22@127.0.0.1:1/bot"


async def test_an_openclaw_model_that_is_not_served_here_is_replaced(newcomer):
    theirs = newcomer.write("old bot/config.json", '{agents: {defaults: {model: "openai-codex/gpt"}}}')
    await newcomer.run(*SETUP, "--from-openclaw", theirs, answers=PASTE)

    assert newcomer.config().default_agent.models[0].startswith("openai/")


async def test_an_openclaw_restriction_that_is_not_enforced_here_is_never_dropped(newcomer):
    theirs = newcomer.write(".openclaw/openclaw.json", '{session: {sendPolicy: {default: "deny"}}}')
    done = await newcomer.run(*SETUP, "--yes", "--from-openclaw", theirs)

    assert (done.code, f"{theirs}: session.sendPolicy" in done.stderr) == (1, True)
    assert not newcomer.state_dir.exists()


async def test_openclaw_can_be_declined(newcomer):
    newcomer.write(".openclaw/openclaw.json", "{gateway: {port: 1234}}")
    await newcomer.run(*SETUP, answers=["n", *PASTE])

    assert newcomer.config().gateway.port != 1234


async def test_a_config_that_lacks_only_its_secrets_keeps_its_comments(newcomer, discord_server):
    mine = '// Mine\n{agents: {defaults: {model: "openai/mine"}}}'
    newcomer.write(".threadwright/config.json5", mine)
    newcomer.env |= {"DISCORD_BOT_TOKEN": discord_server.token, "OPENAI_API_KEY": "the-found-key"}
    await newcomer.run("setup", "--yes")

    assert newcomer.config_path.read_text() == mine
    assert newcomer.config().accounts["default"].token
    assert newcomer.config().api_key("main", "openai") == "the-found-key"


async def test_settings_in_an_included_file_count_as_made(newcomer):
    choice = {"primary": "openai/mine", "fallbacks": ["openai/spare"]}
    newcomer.write(".threadwright/agents.json5", json.dumps({"agents": {"defaults": {"model": choice}}}))
    newcomer.write(".threadwright/config.json5", '{ $include: "agents.json5" }')
    newcomer.write(".threadwright/.env", "OPENAI_API_KEY=one-key\nANTHROPIC_API_KEY=another-key")
    before = newcomer.files()

    assert (await newcomer.run(*SETUP, "--yes")).code == 0
    assert newcomer.files() == before
    await newcomer.run(*SETUP, "--yes", "--model", "openai/newer")
    assert list(newcomer.config().default_agent.models) == ["openai/newer", "openai/spare"]


async def test_a_config_elsewhere_is_called_by_its_name_and_has_the_keys_of_the_state_folder(newcomer):
    profiles = {"profiles": {"work": {"type": "api_key", "provider": "openai", "key": "a-profile-key"}}}
    newcomer.write(".threadwright/agents/main/agent/auth-profiles.json", json.dumps(profiles))
    file = newcomer.write("dotfiles/bot.json5", '{ gateway: { port: "many" } }')

    assert str(file) in (await newcomer.run(*SETUP, "--yes", "--config", file)).stderr
    file.write_text('{ agents: { defaults: { model: "openai/mine" } } }')
    assert (await newcomer.run(*SETUP, "--yes", "--config", file)).code == 0


async def test_moving_a_secret_out_of_the_config_replaces_no_key_that_is_in_use(newcomer, model_server):
    work = {"baseUrl": model_server.base_url, "apiKey": "${OPENAI_API_KEY}"}
    providers = {"openai": {"apiKey": "the-private-key"}, "work": work}
    newcomer.write(".threadwright/config.json5", json.dumps({"models": {"providers": providers}}))
    newcomer.write(".threadwright/.env", "OPENAI_API_KEY=the-work-key")
    await newcomer.run(*SETUP, "--yes", "--model", "openai/mine")

    assert "the-private-key" not in newcomer.config_path.read_text()
    keys = [newcomer.config().api_key("main", provider) for provider in providers]
    assert keys == ["the-private-key", "the-work-key"]
