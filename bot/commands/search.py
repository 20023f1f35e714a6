"""`/search`."""

import asyncio
from dataclasses import replace
from typing import Annotated

from bot.commands.command import Answer, Call, CommandSet, Hints
from bot.core.markdown import escape, plain_text
from bot.core.media import split_media
from bot.plugins import Outgoing, hooks
from bot.sessions.search import words
from bot.sessions.search.finding import Hit, find
from bot.sessions.search.passages import mark
from storage.store import Store

MOST_HITS = 5

Query = Annotated[str, Hints(keeps_quotes=True)]

commands = CommandSet("Looking back")


@commands.add("search", shell="threadwright sessions search <words>")
async def search(store: Store, call: Call, query: Query) -> Answer:
    """Search this conversation and your own tasks"""
    found = await find(store, call.caller.config, query, _scope(call), MOST_HITS * 3)
    hits = [hit for hit in await asyncio.gather(*(_as_sent(call, it, query) for it in found)) if hit]
    hits = _without_answered_tasks(hits)
    lines = await asyncio.to_thread(lambda: [_shown(call, hit, query) for hit in hits[:MOST_HITS]])
    lines = lines or ["Nothing has all of those words."]
    if any(_number(call, hit) for hit in hits[:MOST_HITS]):
        lines.append("-# `/subagents info` with a number has its whole results.")
    if len(hits) > MOST_HITS:
        lines.append("-# There are older matches. Add a word to narrow it down.")
    if call.is_overheard:
        lines.append("-# This conversation only. The slash command also searches your tasks elsewhere.")
    return Answer("\n".join(lines))


def _scope(call: Call) -> list[str]:
    here, root = call.approach.route, call.caller.session
    marks = [mark("place", here.place)]
    if here.is_local:
        marks.append(mark("below", root.key))
    # With `dmScope: "main"`, a DM's conversation is everybody's DMs.
    elif not here.is_direct or call.caller.is_owner or root.key.endswith(f":{call.approach.user_id}"):
        marks.append(mark("conversation", root.key))
    if not call.is_overheard:
        marks.append(mark("asker", call.caller.origin.asker))
    return marks


async def _as_sent(call: Call, hit: Hit, query: str) -> Hit | None:
    """The transcript has what the model wrote, which a plugin may have changed or kept from being sent."""
    here = call.approach.route
    if hit.speaker or here.is_local:
        return hit
    try:
        said = await hooks.message_sending(call.services.plugins, Outgoing(hit.text, *here.address, ()))
    except hooks.HookFailed:
        return None
    if said == hit.text:
        return hit
    if isinstance(said, str) and await asyncio.to_thread(words.has_all, said, words.parse(query)):
        return replace(hit, text=said)
    return None


def _snippet(markdown: str, query: str) -> str:
    """Formatting cannot survive a cut, so it is taken off first."""
    return words.snippet(plain_text(split_media(markdown[: words.LONGEST_TEXT])[0]), words.parse(query))


def _without_answered_tasks(hits: list[Hit]) -> list[Hit]:
    """A task and its result tend to have the same words, and lead to the same message."""
    answered = {hit.task.id for hit in hits if hit.task and hit.role == "assistant"}
    return [hit for hit in hits if not (_is_task(hit) and hit.task and hit.task.id in answered)]


def _is_task(hit: Hit) -> bool:
    return hit.task is not None and hit.role == "user" and not hit.speaker


def _number(call: Call, hit: Hit) -> str:
    """Each conversation numbers its own sub-agents."""
    is_here = hit.task and hit.task.root_key == call.caller.session.key
    return f"`#{hit.task.number}` " if hit.task and is_here and not hit.speaker else ""


def _shown(call: Call, hit: Hit, query: str) -> str:
    who = hit.speaker or hit.label or (call.caller.agent.name if hit.role == "assistant" else "Message")
    when = f"<t:{int(hit.at)}:{'f' if call.approach.route.is_local else 'R'}>"
    name = f"{'To ' if _is_task(hit) else ''}{_number(call, hit)}**{escape(who)}**"
    heading = filter(None, (name, when, hit.link and f"[Jump]({hit.link})"))
    return f"{' · '.join(heading)}\n> {escape(_snippet(hit.text, query))}\n"
