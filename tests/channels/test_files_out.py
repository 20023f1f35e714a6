"""Files that a reply or a result attaches, and replies that become files."""

import pytest

from tests.harness import SEND, call, say, spawn, together
from tests.harness.acting import slash, subagent_defaults
from tests.harness.discord.limits import MAX_FILE_BYTES

LONG = "\n\n".join(f"Paragraph {number}. " + "word " * 200 + "end" for number in range(14))


@pytest.fixture
def workspace(scene):
    scene.bot.workspace.mkdir(parents=True, exist_ok=True)
    (scene.bot.workspace / "report.txt").write_text("Figures")
    (scene.bot.workspace / "MEMORY.md").write_text("Private")
    return scene.bot.workspace


def files_posted(scene):
    return [(file.filename, file.data) for post in scene.discord.posts() for file in post.attachments]


async def replied(scene, text, send=None):
    scene.model.fallback = say(text)
    if not scene.bot.services:
        await scene.bot.start()
    earlier = len(scene.discord.posts())
    (send or scene.discord.mention)("Hi")
    await scene.discord.wait_for_posts(earlier + 1)
    await scene.bot.settle()
    return scene.discord.posts()[earlier:]


async def test_a_media_line_attaches_its_file_once_unless_it_is_shown_as_code(scene, workspace):
    shown = "```\nMEDIA:other.txt\n```"
    (post,) = await replied(scene, f"Here.\nMEDIA: `report.txt`\nMEDIA:{workspace}/report.txt\n{shown}")
    assert post.text == f"Here.\n{shown}"
    assert files_posted(scene) == [("report.txt", b"Figures")]


async def test_more_than_ten_files_take_another_message(scene, workspace):
    for number in range(21):
        (workspace / f"{number}.txt").write_text("x")
    posts = await replied(scene, "\n".join(f"MEDIA:{number}.txt" for number in range(21)))
    assert [len(post.attachments) for post in posts] == [10, 10]
    assert "Only the first 20" in posts[0].text


@pytest.mark.parametrize("depth", [1, 2])
async def test_a_file_comes_through_hand_overs_that_do_not_repeat_it(scene, workspace, depth):
    scene.model.script("Plan", spawn("Lead" if depth == 2 else "Work"), say("Started"))
    scene.model.script("Lead", spawn("Work"), say("Waiting"))
    scene.model.on_results = lambda it: say("Led:\n```\nleft open" if it.cue == "Lead" else "All done")
    scene.model.script("Work", say("Written\nMEDIA:report.txt"))
    await scene.bot.start(subagent_defaults(maxSpawnDepth=2))
    scene.discord.mention("Plan")
    await scene.discord.wait_for_post("All done")
    await scene.bot.settle()
    assert files_posted(scene) == [("report.txt", b"Figures")]


async def test_nothing_private_or_outside_the_folder_is_attached(scene, workspace):
    (outside := scene.bot.state_dir / "outside.txt").write_text("Outside")
    (workspace / "link").symlink_to(outside)
    (workspace / "up").symlink_to(outside.parent)
    (workspace / "loop").symlink_to("loop")
    (workspace / "soft").symlink_to("MEMORY.md")
    (workspace / "hard").hardlink_to(workspace / "MEMORY.md")
    paths = ["../outside.txt", str(outside), "link", "up/outside.txt", "loop", "MEMORY.md", "soft", "hard"]
    paths += [".", "missing", "x" * 400]
    (post,) = await replied(scene, "\n".join(["Here.", *(f"MEDIA:{path}" for path in paths)]))

    assert post.text.startswith("Here.")
    assert post.text.count("is not a file that I can attach") == len(paths)
    assert not post.attachments


async def test_a_dm_reaches_its_own_folder_and_only_an_owners_the_workspace(scene, workspace):
    discord, lines = scene.discord, [f"MEDIA:{workspace}/report.txt", f"MEDIA:{workspace}/MEMORY.md"]
    for person in (discord.owner, discord.member):
        folder = scene.bot.state_dir / "agents/main/private" / f"discord-{person.id}"
        folder.mkdir(parents=True)
        (folder / f"{person.id}.txt").write_text("Mine")
        lines.append(f"MEDIA:{folder}/{person.id}.txt")
    text = "\n".join(lines)

    (members,) = await replied(scene, text, lambda words: discord.say_in_dm(words, by=discord.member))
    (owners,) = await replied(scene, text, discord.say_in_dm)
    (servers,) = await replied(scene, text)
    assert set(members.files) == {f"{discord.member.id}.txt"}
    assert set(owners.files) == {"report.txt", "MEMORY.md", f"{discord.owner.id}.txt"}
    assert set(servers.files) == {"report.txt"}


async def test_a_file_that_holds_a_configured_secret_is_named_and_not_sent(scene, workspace):
    (workspace / "dump.bin").write_bytes(b"\xff\x00" + scene.discord.token.encode() + b"\xfe")
    (post,) = await replied(scene, "Here.\nMEDIA:dump.bin\nMEDIA:report.txt")
    assert "`dump.bin` holds a secret" in post.text
    assert set(post.files) == {"report.txt"}


async def test_a_file_that_is_too_large_is_named_and_the_rest_arrives(scene, workspace):
    (workspace / "big.bin").write_bytes(bytes(MAX_FILE_BYTES + 1))
    (post,) = await replied(scene, "Here.\nMEDIA:big.bin\nMEDIA:report.txt")
    assert post.text == "Here.\n-# 📎 `big.bin` is too large to attach."
    assert set(post.files) == {"report.txt"}


async def test_after_a_413_the_text_arrives_with_a_note(scene, workspace):
    scene.discord.faults.refuse(SEND, 413)
    (post,) = await replied(scene, "Here.\nMEDIA:report.txt")
    assert post.text == "Here.\n-# 📎 Too large to attach: `report.txt`."


@pytest.mark.parametrize("text", ["", "Here.", "x" * 1990], ids=["no text", "short", "no room for the note"])
async def test_without_attach_files_the_text_arrives_and_the_permission_is_named(scene, workspace, text):
    scene.discord.set_permissions(scene.discord.general, attach_files=False)
    posts = await replied(scene, f"{text}\nMEDIA:report.txt")
    assert posts[0].text.startswith(text)
    assert "`report.txt`, I need the **Attach Files** permission" in posts[-1].text


async def test_a_reply_of_over_five_messages_is_a_lead_and_a_file(scene, workspace):
    (post,) = await replied(scene, f"{LONG}\nMEDIA:report.txt")
    assert post.text.startswith("Paragraph 0.")
    assert len(post.text) < 600
    assert post.files == {"reply.md": LONG.encode(), "report.txt": b"Figures"}


@pytest.mark.parametrize("text", ["", "Here.\nMEDIA:big.bin"])
async def test_a_file_is_sent_once_although_the_response_and_the_nonce_are_lost(scene, workspace, text):
    (workspace / "big.bin").write_bytes(bytes(MAX_FILE_BYTES + 1))
    scene.discord.faults.lose_response(SEND)
    scene.model.fallback = say(f"{text}\nMEDIA:report.txt")
    await scene.bot.start()
    scene.discord.mention("Hi")
    await scene.discord.wait_for_post()
    scene.discord.forget_nonces()
    await scene.bot.settle()
    assert files_posted(scene) == [("report.txt", b"Figures")]


async def test_a_table_is_posted_as_a_code_block(scene):
    (post,) = await replied(scene, "| a | bb |\n|-|-|\n| 1 | 2 |")
    assert post.text == "```\na  bb\n-  --\n1  2\n```"


async def test_a_long_reply_goes_out_whole_where_files_are_not_allowed(scene):
    scene.discord.set_permissions(scene.discord.general, attach_files=False)
    *parts, note = await replied(scene, LONG)
    assert "\n\n".join(part.text for part in parts).split() == LONG.split()
    assert "**Attach Files**" in note.text


async def test_a_note_is_not_swallowed_by_an_open_code_block(scene):
    (post,) = await replied(scene, "MEDIA:missing\n```\nopen")
    assert post.text.endswith("open\n```\n-# `missing` is not a file that I can attach from here.")


async def test_a_grandchilds_file_comes_from_its_own_agents_workspace(scene):
    for folder in (scene.bot.workspace, scene.bot.state_dir / "workspace-scout"):
        folder.mkdir(exist_ok=True)
        (folder / "map.txt").write_text(folder.name)
    scene.model.script("Plan", spawn("Lead"), say("NO_REPLY"))
    scene.model.script("Lead", together(spawn("Draw", agentId="scout"), call("sessions_yield")))
    scene.model.script("Draw", say("Drawn\nMEDIA:map.txt"))
    subagents = {"maxSpawnDepth": 2, "allowAgents": ["*"]}
    await scene.bot.start(
        {"agents": {"defaults": {"subagents": subagents}, "entries": {"main": {}, "scout": {}}}}
    )
    scene.discord.mention("Plan")
    post = await scene.discord.wait_for_post("Drawn")
    assert post.files == {"map.txt": b"workspace-scout"}


async def test_show_result_brings_the_files_that_whoever_presses_could_attach(scene, workspace):
    (workspace / "huge.bin").write_bytes(bytes(MAX_FILE_BYTES + 1))
    scene.model.script("Count", say("Counted\nMEDIA:MEMORY.md\nMEDIA:report.txt\nMEDIA:huge.bin"))
    await scene.bot.start()
    await slash(scene, "subagents spawn", task="Count")
    await scene.bot.settle()

    info = await (await scene.discord.slash("subagents info", target="1")).reply()
    press = await scene.discord.click(info, "Show result")
    await press.reply("`huge.bin` is too large")

    text, report, _ = press.messages
    assert text.text.endswith("Counted\n-# `MEMORY.md` is not a file that I can attach from here.")
    assert [(file.filename, file.data) for file in report.attachments] == [("report.txt", b"Figures")]
    assert all(message.ephemeral for message in press.messages)
