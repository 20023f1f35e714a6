import asyncio
import json
import os
import shutil

import pytest

from bot.cli.checks import sandbox as sandbox_check
from bot.host import sandbox
from storage import runs
from storage.database import exclusively
from storage.location import FILE_NAME, Location
from tests.harness import REMOVE, fail, say
from tests.harness.config import default_config, merged
from tests.harness.discord import account_routes
from tests.harness.newcomer import Newcomer


@pytest.fixture(autouse=True)
def _hidden_channels_are_not_listed(monkeypatch):
    """As on Discord, whose gateway still sends them."""

    def visible(state, call):
        channels = account_routes.list_channels(state, call)
        return [it for it in channels if state.sees(state.channels[int(it["id"])])]

    monkeypatch.setitem(account_routes.ROUTES, "GET /guilds/{guild}/channels", visible)


@pytest.fixture
def admin(tmp_path, discord_server, model_server, monkeypatch, capsys):
    return Newcomer(tmp_path, model_server, monkeypatch, capsys)


@pytest.fixture
def doctor(admin, discord_server, model_server):
    """Gives the exit code, and the findings that are not plainly good."""

    async def run(*flags, **overrides):
        config = merged(default_config(discord_server, model_server), overrides)
        admin.write(".threadwright/config.json5", json.dumps(config))
        done = await admin.run("doctor", "--json", *flags)
        findings = [it for it in apart_from_the_sandbox(done) if it["status"] != "ok"]
        assert all(it["fix"] for it in findings if it["status"] != "fixed")
        assert done.json()["ok"] == (done.code == 0)
        return done.code, [f"{it['check']} {it['status']}: {it['message']} {it['fix']}" for it in findings]

    return run


def apart_from_the_sandbox(done):
    """Whether it works depends on the machine."""
    return [it for it in done.json()["findings"] if it["check"] not in ("sandbox", "limits")]


def admin_of(scene, tmp_path, monkeypatch, capsys):
    admin = Newcomer(tmp_path, scene.model, monkeypatch, capsys)
    admin.write(".threadwright/config.json5", json.dumps(scene.bot.config))
    admin.env["THREADWRIGHT_STATE_DIR"] = str(scene.bot.state_dir)
    return admin


async def test_with_nothing_set_up_it_points_to_setup_and_makes_nothing(admin):
    done = await admin.run("doctor", "--fix")

    assert (done.code, "threadwright setup" in done.stdout, list(admin.home.iterdir())) == (78, True, [])


async def test_beside_a_running_bot_all_passes_and_no_login_is_used(scene, tmp_path, monkeypatch, capsys):
    await scene.bot.start()
    await scene.eventually(lambda: not scene.bot.store.url or scene.bot.services.workers)
    sessions = set(scene.discord.gateway.sessions)
    admin = admin_of(scene, tmp_path, monkeypatch, capsys)
    done = await admin.run("doctor", "--fix", "--json")

    checks = ["config", "modes", "store", *(["workers"] if scene.bot.store.url else []), "records", "browser"]
    checks += ["audio", "token", "intents", "servers", "permissions", "model"]
    assert [(it["check"], it["status"]) for it in apart_from_the_sandbox(done)] == [
        (it, "ok") for it in checks
    ]
    assert set(scene.discord.gateway.sessions) == sessions
    scene.discord.mention("Still there?")
    await scene.discord.wait_for_post("OK.")


async def test_a_bad_config_is_named_with_its_key(doctor):
    code, [finding] = await doctor(gateway={"port": "high"})

    assert (code, "gateway.port" in finding) == (78, True)


async def test_a_refused_token_is_named_but_not_shown(doctor):
    code, [finding] = await doctor(channels={"discord": {"token": "reset-long-ago"}})

    assert (code, "Reset Token" in finding, "reset-long-ago" in finding) == (1, True, False)


async def test_a_missing_intent_comes_with_its_page(doctor, discord_server):
    discord_server.message_content_intent = False
    code, [finding] = await doctor()

    assert (code, finding.endswith(f"/{discord_server.bot.id}/bot")) == (1, True)


async def test_each_configured_place_is_checked(doctor, discord_server):
    closed, unlisted = map(discord_server.add_text_channel, ("closed", "unlisted"))
    thread = discord_server.start_thread("talk")
    discord_server.set_permissions(discord_server.general, attach_files=False, read_message_history=False)
    for channel in (closed, unlisted):
        discord_server.set_permissions(channel, view_channel=False)
    channels = {str(it): {} for it in (thread.id, closed.id, 404)}
    guilds = {str(discord_server.guild_id): {"channels": channels}, "7": {}}
    code, findings = await doctor(channels={"discord": {"guilds": guilds}})

    expected = [
        "not in the server 7",
        "lacks Attach Files, Read Message History.",
        f"{closed.id} is hidden from the bot",
        "cannot find the channel 404",
    ]
    assert code == 1
    assert all(text in finding for text, finding in zip(expected, findings, strict=True))


async def test_without_a_list_of_channels_one_usable_channel_is_enough(doctor, discord_server):
    discord_server.set_permissions(discord_server.general, send_messages=False)
    assert (await doctor())[0] == 1

    discord_server.add_text_channel("bots")
    assert await doctor() == (0, [])


async def test_every_model_in_use_is_tried_once(doctor, model_server):
    model_server.override = lambda request: fail(402) if request.body["model"] == "cheap" else None
    choice = {"primary": "scripted/main", "fallbacks": ["scripted/cheap"]}
    code, [finding] = await doctor(agents={"defaults": {"model": choice, "subagents": {"model": "cheap"}}})

    assert (code, "out of credit" in finding, len(model_server.requests)) == (1, True, 2)


async def test_open_modes_are_found_and_fixed(doctor, admin):
    admin.write(".threadwright/.env", "").chmod(0o644)
    admin.state_dir.chmod(0o755)

    assert [it.partition(":")[0] for it in (await doctor())[1]] == ["modes error"] * 2
    assert (await doctor("--fix"))[0] == 0
    assert [path.stat().st_mode & 0o777 for path in (admin.state_dir, admin.dotenv)] == [0o700, 0o600]


@pytest.mark.parametrize("offset", [0, -4096])
async def test_a_damaged_store_is_found_and_left_alone(doctor, admin, offset):
    with exclusively(Location(admin.state_dir)):
        pass
    damaged = bytearray((store := admin.state_dir / FILE_NAME).read_bytes())
    damaged[offset : offset + 100] = b"?" * 100
    store.write_bytes(damaged)
    code, [finding] = await doctor("--fix")

    assert (code, finding.startswith("store error"), store.read_bytes()) == (1, True, damaged)


async def test_a_tombstone_is_reported_until_it_is_fixed(scene, tmp_path, monkeypatch, capsys):
    scene.model.script("Crash", say("Never", gate=asyncio.Event()))
    await scene.bot.start()
    scene.discord.mention("Crash")
    await scene.model.wait_for("Crash")
    await scene.bot.stop()
    with exclusively(scene.bot.store) as tx:
        runs.stop(tx, runs.all_live(tx)[0], "tombstoned")
    admin = admin_of(scene, tmp_path, monkeypatch, capsys)

    for flags, status in [((), "warning"), ((), "warning"), (("--fix",), "fixed"), ((), "ok")]:
        findings = (await admin.run("doctor", "--json", *flags)).json()["findings"]
        [records] = (it for it in findings if it["check"] == "records")
        assert (records["status"], "tombstone" in records["message"]) == (status, True)


async def test_a_model_without_a_price_is_a_warning(doctor):
    code, [finding] = await doctor(models={"providers": {"scripted": {"models": [{"id": "main"}]}}})

    assert (code, finding.startswith("price warning: scripted/main has no known price")) == (0, True)


async def test_hidden_channels_are_found_wherever_the_config_relies_on_them(doctor, discord_server):
    discord_server.set_permissions(hidden := discord_server.general, view_channel=False)
    code, [finding] = await doctor()
    assert (code, "Every text channel of Workshop is hidden" in finding) == (1, True)

    discord_server.add_text_channel("open")
    guilds = {str(discord_server.guild_id): REMOVE, "*": {"channels": {str(hidden.id): {}}}}
    for overrides in (
        {"channels": {"discord": {"guilds": guilds}}},
        {"agents": {"defaults": {"subagents": {"announceTo": str(hidden.id)}}}},
    ):
        _, [finding] = await doctor(**overrides)
        assert f"{hidden.id} is hidden" in finding


@pytest.fixture
def interactions_endpoint(monkeypatch):
    def application(state, call):
        return account_routes.get_application(state, call) | {
            "interactions_endpoint_url": "https://a.example"
        }

    monkeypatch.setitem(account_routes.ROUTES, "GET /oauth2/applications/@me", application)


async def test_an_interactions_endpoint_is_an_error(interactions_endpoint, doctor):
    code, [finding] = await doctor()

    assert (code, "Interactions Endpoint URL" in finding) == (1, True)


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
async def test_an_apparmor_profile_is_printed_so_that_it_can_be_pasted(doctor, admin, tmp_path, monkeypatch):
    async def denied():
        return "bubblewrap fails (bwrap: setting up uid map: Permission denied)"

    await doctor()
    (restriction := tmp_path / "restriction").write_text("1\n")
    monkeypatch.setattr(sandbox_check, "APPARMOR_RESTRICTION", restriction)
    monkeypatch.setattr(sandbox, "try_out", denied)
    admin.env["PATH"] = os.defpath

    assert (
        "flags=(unconfined) {\n  userns,\n}\nEOF\nsudo apparmor_parser" in (await admin.run("doctor")).stdout
    )


async def test_a_prompt_file_that_is_cut_is_a_warning(admin, doctor):
    admin.write(".threadwright/workspace/AGENTS.md", "x" * 12_001)
    _, findings = await doctor()
    [finding] = (it for it in findings if it.startswith("prompt files warning"))
    assert "AGENTS.md is cut" in finding
    assert "bootstrapMaxChars" in finding
