import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from bot.config.loading import config_from
from bot.core.entries import Input, Reply, ToolResult
from bot.core.errors import WrongUsage
from bot.core.quoting import as_data
from bot.core.routes import LOCAL_ASKER, Route
from bot.sessions import history
from bot.sessions.search import indexing
from bot.sessions.search.finding import EVERYWHERE, find
from bot.sessions.search.passages import mark
from bot.tools import recalling
from bot.tools import sessions as session_tools
from storage import erasure, retention, search, sessions, transcripts
from storage.sqlite.files import flaw_in
from storage.store import Store
from tests.coding_agents.acting import Toy, in_thread
from tests.harness import call, say, spawn
from tests.harness.acting import slash, use
from tests.harness.config import default_config
from tests.harness.postgres import store_in

SECRET = "hunter2-and-more"


@pytest.fixture
async def shelf(tmp_path):
    """A store with no bot on it."""
    somebody = SimpleNamespace(id=1)
    discord = SimpleNamespace(owner=somebody, member=somebody, guild_id=2, token=SECRET)
    settings = default_config(discord, SimpleNamespace(base_url="http://127.0.0.1:1", api_key="key"))
    config = config_from(settings, state_dir=tmp_path)

    def add(tx, key, *entries, above=None, agent="main"):
        session = sessions.find(tx, key) or sessions.create(tx, key, agent, above and sessions.get(tx, above))
        history.append(tx, session.id, *(Reply(it) if isinstance(it, str) else it for it in entries))
        return session

    async def found(query, marks=EVERYWHERE, most=50):
        return [hit.snippet for hit in await find(store, config, query, marks, most)]

    async with Store(store_in(tmp_path), "tests") as store:
        yield SimpleNamespace(
            store=store,
            config=config,
            settings=settings,
            add=lambda *args, **kwargs: store.write(add, *args, **kwargs),
            found=found,
        )


async def test_a_query_is_only_ever_text(shelf):
    said = {
        "Crème brûlée in der Straße": ["CREME brulee", "cre\u0300me", "strasse", "“der straße”"],
        "明日は東京で会議があります": ["東京", "会議 明日"],
        "Deploying failed twice": ["deploy", "deployed fails", '"deployment failing"'],
        "Die Häuser, les années": ["häuser", "annees"],
        "서울에서 만나요": ["서울"],
        "See src/app/main.py and max_retry_count": ["app/main.py", "max_retry_count", "retry", "(see)"],
        "NEAR or NOT near: it's 100% a:b": ["NOT OR", "NEAR(", "it's", "100%", "a:b*", '"near', "-not & !or"],
        "nul\0byte 🚀": ["nul\0byte", "🚀", "byte\ud800"],
    }
    await shelf.add("a", *said)

    for text, queries in said.items():
        for query in queries:
            assert await shelf.found(query) == [text.replace("\0", " ")], query
    for query in ('"brulee creme"', "京東", "main/app", "creme 東京", "cre", mark("session", "a")):
        assert await shelf.found(query) == [], query
    for query in ("", '""', "*", "\0", "'; --", "word " * 50):
        with pytest.raises(WrongUsage):
            await shelf.found(query)


async def test_only_what_people_and_models_said_is_found(shelf):
    context = f"Said here meanwhile:\n{as_data('Bo: kiwi nearby')}\n"
    attached = f"\n[Runtime] Attached and saved as kiwi.txt:\n{as_data('kiwi file')}"
    await shelf.add(
        "a",
        Input(f"{context}Ann (Sat 2027-01-02 15:00 UTC): kiwi asked:{attached}"),
        Input("[Runtime] kiwi note", "runtime"),
        Input(f"[Subagent Result]\n{as_data('kiwi result')}", "completion"),
        ToolResult("1", "read", "kiwi output"),
        f"<think>kiwi mused</think>kiwi {SECRET}",
        "NO_REPLY",
    )

    assert await shelf.found("kiwi") == ["kiwi [redacted]", "kiwi asked:"]
    for query in ("hunter2", "mused", "UTC", "meanwhile", "NO_REPLY"):
        assert await shelf.found(query) == [], query


async def test_a_snippet_shows_the_match_however_far_in_it_is(shelf):
    await shelf.add("a", "größe 語 " * 9000 + "the needles itself " + "hay " * 100)

    (snippet,) = await shelf.found('"the needle"')
    assert "the needles itself" in snippet
    assert (snippet[0], snippet[-1], len(snippet) < 210) == ("…", "…", True)


async def test_copies_show_once(shelf, monkeypatch):
    monkeypatch.setattr(indexing, "ENTRIES_AT_ONCE", 2)
    parent = await shelf.add("a", "fig one", "fig two", "fig three")
    child = await shelf.add("b", above="a")
    await shelf.store.write(lambda tx: transcripts.fork(tx, transcripts.get(tx, parent.id), 3, child.id))
    await shelf.add("b", "fig result")
    await shelf.store.write(sessions.start_afresh, parent)
    await shelf.add("a", "fig result")

    assert await shelf.found("fig") == ["fig result", "fig three", "fig two", "fig one"]
    assert await shelf.found("fig", [mark("session", "b")]) == ["fig result"]


async def test_a_batch_that_is_indexed_twice_or_deleted_meanwhile_does_no_harm(shelf):
    await shelf.add("a", "plum kept")
    await shelf.add("b", "plum erased")
    batch = await shelf.store.read(indexing.next_batch, shelf.config)
    await shelf.store.write(erasure.erase, "b")

    for _ in range(2):
        await shelf.store.write(search.add, batch.stretches)
    assert await shelf.found("plum") == ["plum kept"]


async def test_retention_takes_words_out_of_the_index(shelf):
    old = await shelf.add("a", "pear old")
    await shelf.store.write(sessions.start_afresh, old)
    await shelf.add("a", "pear new")
    assert await shelf.found("pear") == ["pear new", "pear old"]

    await shelf.store.write(lambda tx: retention.forget_before(tx, tx.now + 1))
    assert await shelf.found("pear") == ["pear new"]
    if not shelf.store.location.url:
        with closing(sqlite3.connect(file := shelf.store.location.file)) as connection:
            connection.execute("INSERT INTO fulltext (fulltext, rank) VALUES ('integrity-check', 1)")
        assert flaw_in(file) is None


async def test_the_tool_sees_exactly_the_sessions_that_the_other_tools_see(shelf, tmp_path):
    family = [
        await shelf.add("a", "lime a"),
        await shelf.add("a1", "lime a1", above="a", agent="other"),
        await shelf.add("a11", "lime a11", above="a1"),
        await shelf.add("b", "lime b"),
        await shelf.add("c", *["lime c"] * 100, agent="other"),  # enough to fill any limit
    ]
    origin = SimpleNamespace(asker=LOCAL_ASKER, route=Route.to_terminal("a").encode())
    for visibility in ("self", "tree", "agent", "all"):
        settings = shelf.settings | {"tools": {"sessions": {"visibility": visibility}}}
        config = config_from(settings, state_dir=tmp_path)
        for session in family:
            caller = SimpleNamespace(config=config, session=session, origin=origin, store=shelf.store)
            seen = {it.key for it in family if await shelf.store.read(session_tools._is_visible, caller, it)}
            asked = recalling.Searching(query="lime", limit=5)
            found = {it["sessionKey"] for it in (await recalling.sessions_search(caller, asked))["results"]}
            assert found == ({"c"} if "c" in seen else seen), (visibility, session.key)


def test_the_tool_costs_few_tokens():
    spec = recalling.TOOLS[0].spec
    assert len(json.dumps([spec.name, spec.description, spec.parameters], separators=(",", ":"))) < 300


async def test_search_keeps_to_what_its_readers_may_see_and_links_to_it(scene, admin):
    discord, other = scene.discord, scene.discord.add_text_channel("other")
    for cue, result in (
        ("Here", "Mango *here* @everyone"),
        ("Mine", "Mango mine"),
        ("Theirs", "Mango theirs"),
    ):
        scene.model.script(f"{cue} please", spawn(f"Work on {cue}"), say("On it"))
        scene.model.script(f"Work on {cue}", say(result))
    await scene.bot.start()
    asked = discord.mention("Here please, a mango")
    discord.say_in_dm("Mine please")
    discord.mention("Theirs please", other, by=discord.member)
    await scene.drain()

    (told,) = discord.posts("Relayed", discord.general)
    private = await slash(scene, "search", query="mango")
    assert ("Mango mine" in private, "theirs" in private) == (True, False)
    assert "> Mango here @\u200beveryone" in private
    here = f"https://discord.com/channels/{discord.guild_id}/{discord.general.id}"
    assert (private.count(f"({here}/{asked.id})"), private.count(f"({here}/{told.id})")) == (1, 2)
    assert "Nothing" in await slash(scene, "search", other, by=discord.member, query="mango mine")

    discord.mention("/search mango")
    public = (await discord.wait_for_post("This conversation only")).text
    assert ("here" in public, "mine" in public, "theirs" in public) == (True, False, False)
    discord.mention('/search "mango a"')
    await discord.wait_for_post("Nothing has all")

    results = (await use(scene, call("sessions_search", {"query": "mango"}), channel=other))["results"]
    assert [it["snippet"] for it in results] == ["Relayed: Mango theirs", "Mango theirs"]
    discord.mention("Last mango \x1b[2J")
    await scene.drain()
    await scene.bot.stop()
    code, out, _ = await admin("sessions", "search", "last", "mango")
    assert (code, out.count("\n"), out.replace("\n", "").isprintable()) == (0, 2, True)
    key = f"agent:main:discord:channel:{other.id}"
    assert (await admin("sessions", "search", "mango", "--session", key, "--json"))["count"] == 2

    await admin("sessions", "delete", key)
    assert (await admin("sessions", "search", "theirs", "--limit", "all", "--json"))["count"] == 0
    if not scene.bot.store.url:
        assert b"theirs" not in scene.bot.store.file.read_bytes().lower()


async def test_a_channel_finds_talk_in_its_threads_but_not_work_sent_from_a_dm(scene):
    discord = scene.discord
    scene.model.script("Begin", spawn("Guava work", thread=True, mode="session"), say("On it"))
    await scene.bot.start({"tools": {"sessions": {"visibility": "all"}}})
    discord.mention("Begin")
    await scene.drain()
    said = discord.say("An open papaya", thread := await discord.wait_for_thread())
    await scene.drain()
    aside = {"sessionKey": (await scene.bot.tasks())[0].child_key, "message": "A secret papaya"}
    scene.model.script("Aside", call("sessions_send", aside), say("Sent"))
    discord.say_in_dm("Aside")
    await scene.drain()

    for place in (discord.general, thread):
        found = await slash(scene, "search", place, by=discord.member, query="papaya")
        assert (f"{thread.id}/{said.id})\n> An open papaya" in found, "secret" in found) == (True, False)
    assert "A secret papaya" in await slash(scene, "search", query="papaya")


async def test_those_who_share_one_session_do_not_find_each_others_dms(scene):
    discord = scene.discord
    access = {"discord": {"allowFrom": [str(discord.owner.id), str(discord.member.id)]}}
    await scene.bot.start({"session": {"dmScope": "main"}, "channels": access})
    discord.say_in_dm("My quince is a secret")
    await scene.drain()

    discord.say_in_dm("/search quince", by=discord.member)
    await discord.wait_for_post("Nothing has all")
    discord.say_in_dm("/search quince")
    await discord.wait_for_post("> My quince is a secret")


@pytest.mark.real_programs
async def test_a_coding_agents_result_is_found(scene, tmp_path):
    await scene.bot.start(Toy(tmp_path).config())
    thread = await in_thread(scene, "Please bill")
    told = await scene.discord.wait_for_post("Billed", thread)
    await scene.bot.settle()

    found = await slash(scene, "search", query="billing")
    assert f"{thread.id}/{told.id})\n> Billed" in found
    assert "Please bill" in await slash(scene, "search", query="please")
