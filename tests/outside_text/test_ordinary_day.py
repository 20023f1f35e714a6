"""How many questions an ordinary day causes, on default settings. docs/outside-text.md gives the counts."""

import re

import pytest

from tests.harness import call, say, spawn, together
from tests.outside_text.acting import fetch, job, search


def fetch_all_shown(request):
    """As a model does: it opens what the last results have listed."""
    return together(*map(fetch, re.findall(r"http://[^\s)]+", "\n".join(request.tool_results))))


@pytest.mark.parametrize("place", ["a channel where two people talk", "an owner's DM"])
async def test_an_ordinary_day_causes_two_questions(day, scene, place):
    discord, news, docs = day.discord, day.news, day.docs
    is_dm = place == "an owner's DM"
    owner = {"channel": discord.dm(discord.owner) if is_dm else discord.general}
    colleague = owner if is_dm else owner | {"by": discord.member}
    day.engine.hits = [f"{news.url}/review", f"{docs.url}/guide"]
    news.pages["/review"] = (
        f'<p>See <a href="/bench?year=2">numbers</a> and <a href="{day.other.url}/x">this</a>.'
    )
    news.pages["/today"] = '<a href="/story/1">One</a> <a href="/story/2">Two</a>'
    research = search("job queues compared"), fetch_all_shown, fetch_all_shown
    await day.start()
    counts = {}

    async def do(what, *steps, who=owner, **details):
        asked = await day.turn(*steps, answer="Always allow this site", **who, **details)
        counts[what] = counts.get(what, 0) + len(asked)

    await do("chat")
    if not is_dm:
        discord.say("I wonder which queue we should use", by=discord.member)
    await do("chat", who=colleague)

    await do("research", *research, who=colleague)
    await do(
        "research", fetch(f"{news.url}/today"), fetch_all_shown, text=f"What is new on {news.url}/today?"
    )
    await do("a note", call("memory", {"add": "We use the second queue."}), who=colleague)
    for who in (colleague, owner, colleague):
        task, end = day.script(*research)
        await do("delegated research", spawn(task), until=end, who=who)

    # Models also go straight to addresses that they remember.
    await do("remembered addresses", fetch(f"{docs.url}/api/queue"), fetch(f"{docs.url}/api/worker"))
    task, end = day.script(*research, fetch(f"{docs.url}/changelog"))
    await do("remembered addresses", spawn(task), until=end, who=colleague)

    change = (
        call("write", {"path": "add.sh", "content": "echo $(($1 - $2))\n"}),
        call("read", {"path": "add.sh"}),
        call("edit", {"path": "add.sh", "oldText": " - ", "newText": " + "}),
        call("exec", {"command": "test $(sh add.sh 1 2) = 3 && echo passed"}),
    )
    await do("a code change", *change, who=colleague)
    assert "passed" in day.last.latest

    nightly = f"Nightly digest: read {news.url}/tonight, and compare it with notes.txt."
    news.pages["/tonight"] = '<a href="/story/3">Three</a>'
    steps = call("glob", {"pattern": "*"}), fetch(f"{news.url}/tonight"), fetch_all_shown, *research
    await do("adding a job", job(nightly, cron="0 3 * * *"))
    counts["its firings"] = 0
    for night in ("first", "second"):
        scene.model.script("Nightly digest", *steps, say(f"Digest of the {night} night"))
        await scene.bot.skip(86_400)
        counts["its firings"] += len(await day.answering(f"Digest of the {night} night"))

    assert {what: count for what, count in counts.items() if count} == {
        "remembered addresses": 1,
        "adding a job": 1,
    }
    assert news.asked.count("/story/3") == 2
    assert news.asked.count("/bench?year=2") == day.other.asked.count("/x") == 7
    assert {"/api/queue", "/api/worker", "/changelog"} <= set(docs.asked)
