"""`read`, `write`, `edit`, `grep` and `glob`, and the folders that they keep to."""

import asyncio
import codecs
import io
import json
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from bot.config.loading import config_from
from bot.core.errors import Refused, UserError
from bot.core.routes import LOCAL_ASKER, Route
from bot.sessions import folders
from bot.subagents.caller import Caller
from bot.tools import files
from bot.tools.files.contents import BLOCK
from bot.tools.files.effort import OutOfTime, off_loop
from storage.location import Location
from storage.store import Store
from storage.tables import Origin, Run, Session
from tests.harness import call, say, together
from tests.harness.acting import ask

OWNER, MEMBER = "discord:100000000000000001", "discord:100000000000000002"
SERVER, DM = (
    Route("discord", "default", "5", kind="channel", guild="6"),
    Route.direct("discord", "default", "7"),
)
SECRET = "quite-unguessable-1234"
TOOLS = {tool.name: tool for tool in files.TOOLS}


class Hands:
    """Calls the tools as one person in one place."""

    def __init__(self, state, asker=OWNER, route=SERVER, agents=None, root_key="root", **session):
        document = {
            "commands": {"ownerAllowFrom": [OWNER]},
            "channels": {"discord": {"token": SECRET}},
            "agents": agents or {},
        }
        config = config_from(document, state_dir=state, environ={"OPENAI_API_KEY": "unused"})
        config.places.guild_of_public_channel = {SERVER.target: SERVER.guild}
        session = Session(key="key", id="id", agent_id="main", root_key=root_key, active_at=0, **session)
        origin = Origin(tree_id="tree", asker=asker, route=route.encode(), owner="process")
        run = Run(id="run", session_key="key", root_key=root_key, **dict(origin))
        self.caller = Caller(config, session, origin, TOOLS, run)

    async def __call__(self, name, **arguments):
        tool = TOOLS[name]
        caller = replace(self.caller, store=Hands.store)
        try:
            return await tool.function(caller, tool.arguments.parse(json.dumps(arguments)))
        except UserError as error:
            return f"{'Refused' if isinstance(error, Refused) else 'Error'}: {error}"

    def attaches(self, path):
        try:
            return folders.file_to_send(self.caller.config, self.caller.session, self.caller.origin, path)
        except UserError:
            return None


@pytest.fixture(autouse=True)
async def _store(tmp_path_factory):
    async with Store(Location(tmp_path_factory.mktemp("store")), "process") as Hands.store:
        yield


def fill(folder, contents):
    for name, content in contents.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def pdf(*contents):
    writer, name = PdfWriter(), NameObject
    font = DictionaryObject({name("/Subtype"): name("/Type1"), name("/BaseFont"): name("/Helvetica")})
    for content in contents:
        page, stream = writer.add_blank_page(200, 200), DecodedStreamObject()
        stream.set_data(b"BT /F 12 Tf %s ET" % content)
        page.replace_contents(stream.flate_encode())
        page[name("/Resources")] = DictionaryObject({name("/Font"): DictionaryObject({name("/F"): font})})
    writer.write(saved := io.BytesIO())
    return saved.getvalue()


@pytest.fixture
def state(tmp_path):
    fill(tmp_path / "state", {"config.json5": "{} // PRIVATE", "workspace/AGENTS.md": "Rules"})
    return tmp_path / "state"


@pytest.fixture
def home(state):
    return state / "workspace"


@pytest.fixture
def use(state):
    return Hands(state)


def test_the_five_specs_are_small_and_complete():
    specs = [tool.spec for tool in files.TOOLS]
    sent = [{"name": it.name, "description": it.description, "parameters": it.parameters} for it in specs]
    assert len(json.dumps(sent, separators=(",", ":"))) <= 1900
    assert TOOLS["edit"].spec.parameters["properties"]["edits"]["items"]["required"] == ["oldText", "newText"]


async def test_reading_goes_part_by_part_and_loses_no_line(use, home):
    fill(home, {"a.txt": codecs.BOM_UTF8 + b"one\ntwo\nthree\n", "empty": "", "sub/b": "x"})
    assert await use("read", path="a.txt", limit=3) == "one\ntwo\nthree\n"
    assert await use("read", path="a.txt", offset=2, limit=1) == "two\n[There is more. Go on with offset=3.]"
    assert "ends before line 4" in await use("read", path="a.txt", offset=4)
    assert await use("read", path="empty") == "[Empty]"
    assert await use("read", path=".") == "AGENTS.md\na.txt\nempty\nsub/\n"

    fill(home, {"long": "\n".join(lines := [f"{number} {'é' * 40}" for number in range(3000)])})
    seen = []
    while len(seen) < len(lines):
        part = await use("read", path="long", offset=len(seen) + 1)
        seen += part.partition("\n[There is more")[0].split("\n")
    assert seen == lines


async def test_what_cannot_be_read_whole_is_cut_or_refused_with_a_reason(use, home):
    fill(home, {"huge": "x" * 47_990 + SECRET + "x" * 50_000, "bin": b"\0\1"})
    os.truncate(home / "huge", 10**9)
    os.mkfifo(home / "pipe")
    assert "xxx\n[Line 1 is cut here" in await use("read", path="huge")
    assert "up to 10 MB" in await use("edit", path="huge", oldText="x", newText="y")
    reasons = {"bin": "binary", "pipe": "Not a regular", "no": "No such", "a\0": "usable"}
    for path, reason in reasons.items():
        assert reason in await use("read", path=path)
    assert "Not a regular" in await use("write", path="pipe", content="x")
    skipped = (await use("grep", pattern="absent")).splitlines()
    assert skipped[:3] == ["Nothing found in 1 file.", "[Not searched, or only in part:]", "bin: binary"]
    assert skipped[3].startswith("huge: it turns binary")


async def test_a_blank_file_is_not_a_blank_result(use, home):
    fill(home, {"__init__.py": "\n"})
    assert await use("read", path="__init__.py") == "[Only whitespace]"


async def test_grep_finds_the_start_of_a_first_line_behind_a_bom(use, home):
    fill(home, {"a.cs": codecs.BOM_UTF8 + b"using A;\r\nusing B;\r\n"})
    assert await use("grep", pattern="^using") == "a.cs:1:using A;\na.cs:2:using B;"


async def test_grep_finds_a_match_across_the_pieces_of_a_long_line(use, home):
    fill(home, {"a": "x" * (2 * BLOCK - 3) + "needle\nneedle\nx"})
    found = await use("grep", path="a", pattern="needle")
    assert [line[:4] for line in found.splitlines()] == ["a:1:", "a:2:"]
    assert await use("grep", path="a", pattern="^x*needle") == "a:2:needle"


@pytest.mark.parametrize("pattern", ["x$", r"x\b"])
async def test_the_end_of_a_piece_is_not_the_end_of_its_line(use, home, pattern):
    piece = "x" * (2 * BLOCK - 1)
    fill(home, {"goes-on": f"{piece}xy", "last": f"{piece}x", "lf": f"{piece}x\ny", "crlf": f"{piece}\r\ny"})
    found = await use("grep", pattern=pattern)
    assert sorted(line.partition(":1:")[0] for line in found.splitlines()) == ["crlf", "last", "lf"]


async def test_a_pdf_is_read_by_pages_and_a_bad_one_is_given_up(use, home, monkeypatch):
    fill(home, {"a.pdf": pdf(b"(One) Tj", b"(Two) Tj", b""), "slow.pdf": pdf(b"(x) Tj " * 1_000_000)})
    fill(home, {"bad.pdf": "%PDF-1.7 nonsense"})
    good, bad = await asyncio.gather(
        use("read", path="a.pdf", offset=2, limit=1), use("read", path="bad.pdf")
    )
    assert good == "[Page 2 of 3]\nTwo\n[There is more. Go on with offset=3.]"
    assert "damaged" in bad
    monkeypatch.setattr("bot.tools.files.effort.MOST_SECONDS", 0.1)
    assert "Stopped after" in await use("read", path="slow.pdf")


async def test_a_write_replaces_the_file_and_keeps_its_mode_but_a_prompt_file_stays_the_same_file(use, home):
    fill(home, {"run.sh": "old"})
    (home / "run.sh").chmod(0o775)
    with (home / "run.sh").open() as script, (home / "AGENTS.md").open() as rules:
        for path in ("run.sh", "AGENTS.md", "new/deep/file"):
            await use("read", path=path)
            assert await use("write", path=path, content=" ") == "Wrote 1 byte."
        assert (script.read(), rules.read()) == ("old", " ")
    assert (home / "run.sh").stat().st_mode & 0o777 == 0o775
    assert await use("write", path="run.sh", content="") == "Wrote 0 bytes."
    assert sorted(it.name for it in home.iterdir()) == ["AGENTS.md", "new", "run.sh"]


async def test_an_edit_keeps_line_ends_the_bom_and_foreign_bytes(use, home):
    fill(home, {"a": codecs.BOM_UTF8 + b"one\r\ntwo\r\nthree \xe9\r\n"})
    edits = [{"oldText": "three", "newText": "3\n4"}, {"oldText": "one\ntwo", "newText": "three"}]
    assert await use("edit", path="a", edits=edits) == "Made 2 edits."
    assert await use("edit", path="a", oldText=" ", newText="") == "Made 1 edit."
    assert (home / "a").read_bytes() == codecs.BOM_UTF8 + b"three\r\n3\r\n4\xe9\r\n"


async def test_a_failed_edit_says_why_and_changes_nothing(use, home):
    fill(home, {"a": (text := f"start\n  same\n  same\nkey={SECRET}\n")})
    reasons = {
        "same": "lines 2 and 3",
        "start\n\tsame": "whitespace",
        "start\nother": "first line is at line 1",
        "absent": "Read the file again",
        "tart": "overlap",
        "key=[redacted]": "stands for a secret",
    }
    for old, reason in reasons.items():
        edits = [{"oldText": "start", "newText": "x"}, {"oldText": old, "newText": "x"}]
        assert reason in await use("edit", path="a", edits=edits)
    await use("read", path="a")
    assert "stands for a secret" in await use("write", path="a", content=use.caller.config.redact(text))
    assert (home / "a").read_text() == text


async def test_edits_of_one_file_at_the_same_time_all_count(use, home):
    fill(home, {"a": "".join(f"<{number}>" for number in range(20))})
    await asyncio.gather(*(use("edit", path="a", oldText=f"<{it}>", newText=".") for it in range(20)))
    assert (home / "a").read_text() == "." * 20


async def test_glob_finds_by_name_at_any_depth_or_by_path(use, home):
    fill(home, dict.fromkeys(["a.py", "s/b.py", "s/t/c é.js", "node_modules/d.py", ".git/e.py"], ""))
    expected = {
        "*.py": "a.py\ns/b.py",
        "s/*": "s/b.py",
        "s/**/*.{py,js}": "s/b.py\ns/t/c é.js",
        "./[!b].p?": "a.py",
        "c é.js": "s/t/c é.js",
        f"{home}/node_modules/*.py": "node_modules/d.py",
        "missing/*": "No matches.",
    }
    assert {pattern: await use("glob", pattern=pattern) for pattern in expected} == expected
    assert (await use("glob", pattern="../*")).startswith("Refused")
    assert "No such file" in await use("glob", pattern="*", path="missing")


async def test_grep_numbers_lines_across_blocks_and_bounds_what_it_shows(use, home, monkeypatch):
    fill(home, {"a.txt": "hay\r\n" * 40_000 + "Needle\r\n\r\nend", ".git/c": "needle"})
    fill(home, {"line.js": "a" * 60_000 + f"!{SECRET} pin" + "b" * 500})
    assert await use("grep", pattern="^needle$", ignoreCase=True) == "a.txt:40001:Needle"
    assert await use("grep", pattern="^$|end", glob="*.txt") == "a.txt:40002:\na.txt:40003:end"
    assert await use("grep", pattern="(a+)+$", path="line.js") == "No matches."
    assert "![redacted] pin" in (excerpt := await use("grep", pattern="pin"))
    assert len(excerpt) < 300
    assert "hay\n[Only the first 100" in await use("grep", pattern="hay")
    assert "Bad pattern" in await use("grep", pattern="(?=x)")
    monkeypatch.setattr("bot.tools.files.effort.MOST_SECONDS", 0)
    assert "Stopped after" in await use("grep", pattern="hay")


async def test_a_kill_ends_the_work_on_the_thread():
    began, killed, outcomes = threading.Event(), threading.Event(), []

    def work(effort):
        began.set()
        killed.wait(5)
        with pytest.raises(OutOfTime) as stopped:
            effort.check()
        outcomes.append(stopped.type)

    with ThreadPoolExecutor(1) as threads:
        task = asyncio.create_task(off_loop(threads, ".", work))
        await asyncio.to_thread(began.wait)
        task.cancel()
        await asyncio.wait([task])
        killed.set()
    assert outcomes == [OutOfTime]


@pytest.mark.parametrize("route", [SERVER, DM], ids=["server", "dm"])
async def test_someone_who_is_no_owner_gets_at_nothing_private(state, home, route):
    private = ["MEMORY.md", "memory/today.md", ".git/objects/ab", "../.env", "../config.json5"]
    private += ["../agents/main/private/discord-3/diary", "inner/MEMORY.md", "aside.md"]
    fill(home, dict.fromkeys(set(private) - {"inner/MEMORY.md"}, "# PRIVATE") | {"inner/x": "Open"})
    (home / "inner/MEMORY.md").symlink_to("../aside.md")
    (home / "hard").hardlink_to(home / "MEMORY.md")
    (home / "soft").symlink_to("MEMORY.md")
    (home / "up").symlink_to(state)
    (home / "skills").symlink_to(state)
    agents = {"entries": {"main": {}, "other": {"workspace": str(home / "inner")}}}
    use = Hands(state, MEMBER, route, agents)

    for name in (*private, "hard", "soft", "Memory.MD", "up/config.json5", "skills/config.json5"):
        path = str(home / name)
        assert (await use("read", path=path)).startswith("Refused")
        assert (await use("grep", pattern=".", path=path)).startswith("Refused")
        assert (await use("write", path=path, content="x")).startswith("Refused")
        assert (await use("edit", path=path, oldText="#", newText="x")).startswith("Refused")
        assert not use.attaches(path)
    assert not re.search("PRIVATE|MEMORY|hard", await use("grep", pattern="PRIVATE"))
    assert await use("glob", pattern="**") == ("AGENTS.md\ninner/x" if route is SERVER else "No matches.")


async def test_only_an_owner_changes_prompt_files_skills_and_git(state, home, use):
    fill(home, {"soul.txt": "Kind", "skills/a/SKILL.md": "How", "bought/SKILL.md": ""})
    (home / "skills/c").symlink_to("../bought")
    (home / "SOUL.md").symlink_to("soul.txt")
    member = Hands(state, MEMBER)
    skills = ("skills/b/SKILL.md", "bought/SKILL.md")
    for path in ("AGENTS.md", "agents.MD", "USER.md/x", "soul.txt", "repo/.Git/config", *skills):
        assert "Only an owner" in await member("write", path=path, content="x")
        await use("read", path=path)
        assert await use("write", path=path, content="x") == "Wrote 1 byte."
    assert await Hands(state, MEMBER, DM)("read", path=f"{home}/skills/a/SKILL.md") == "How"


def test_a_link_that_appears_after_the_check_is_not_followed(use, state, home):
    paths = [use.caller.reach.locate(it) for it in ("sub/config.json5", "file")]
    (home / "sub").symlink_to(state)
    (home / "file").symlink_to(state / "config.json5")
    for path in paths:
        with pytest.raises(OSError, match=r"Not a directory|symbolic links"):
            folders.opened(path)


async def test_a_run_that_works_above_the_state_folder_still_cannot_reach_it(state):
    use = Hands(state, LOCAL_ASKER, Route.direct("cli", "default", "x", folder=str(state.parent)))
    for path in ("state/config.json5", "state/store.db-wal"):
        assert (await use("read", path=path)).startswith("Refused")
        assert (await use("write", path=path, content="x")).startswith("Refused")
    assert await use("grep", pattern="PRIVATE") == "No matches."
    assert await use("read", path="state/workspace/AGENTS.md") == "Rules"


async def test_a_sessions_own_folder_counts_only_within_the_askers_reach(state, home):
    copy = {"folder": str(root := state / "agents/main/worktrees/copy"), "worktree_of": str(home)}
    assert Hands(state, folder=str(home / "sub")).caller.reach.home == home / "sub"
    assert Hands(state, folder=str(state)).caller.reach.home == home
    member = Hands(state, MEMBER, **copy)
    assert member.caller.reach.home == root
    for path in ("a", ".git/worktrees/copy/commondir"):
        assert (await member("write", path=str(home / path), content="x")).startswith("Refused")
    assert Hands(state, MEMBER, DM, **copy).caller.reach.home.parent.name == "private"
    fill(home, {"MEMORY.md": "PRIVATE", ".git/HEAD": ""})
    assert Hands(state, MEMBER, **copy).caller.reach.home == home


async def test_workspace_access_makes_the_folder_read_only_or_gives_a_scratch_folder(state, home):
    def hands(root_key="root", **sandbox):
        return Hands(state, agents={"defaults": {"sandbox": sandbox}}, root_key=root_key)

    assert "read-only" in await hands(workspaceAccess="ro")("write", path="a", content="x")
    assert "Wrote" in await hands(workspaceAccess="ro", mode="off")("write", path="a", content="x")
    shut_out = hands(workspaceAccess="none")
    assert (await shut_out("read", path=str(home / "a"))).startswith("Refused")
    await shut_out("write", path="b", content="Mine")
    assert await shut_out("read", path=shut_out.attaches("b").path) == "Mine"
    assert await hands("another", workspaceAccess="none")("read", path=".") == "[Empty]"


async def test_the_model_sees_an_image_but_no_secret_and_deleting_erases_the_copy(scene, admin):
    Image.new("RGB", (8, 8), "red").save(picture := io.BytesIO(), "PNG")
    fill(scene.bot.workspace, {"a.png": picture.getvalue(), "key": f"Is {scene.discord.token}"})
    await scene.bot.start()
    reads = together(call("read", {"path": "a.png"}), call("read", {"path": "key"}))
    request = await ask(scene, reads, say("Red"))
    await scene.bot.settle()

    assert request.tool_results == ["The image follows.", "Is [redacted]"]
    assert "data:image/png;base64," in json.dumps(request.messages[-1])
    await admin("sessions", "delete", f"agent:main:discord:channel:{scene.discord.general.id}", "--json")
    assert not list(scene.bot.state_dir.glob("images/*"))
