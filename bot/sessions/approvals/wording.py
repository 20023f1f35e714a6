"""A question as people read it. All that the model chose is shown, and none of it can act as markup."""

import re
from collections.abc import Iterator

from bot.core.channel import Button, Content, File
from bot.core.markdown import code_block, escape, inline_code, shorten
from bot.core.routes import LOCAL_ASKER, Route, decode_route, mention_of
from storage.tables import Approval, ApprovalEnd, Task

WAITING = "waiting for approval"
ASKED_ELSEWHERE = "-# This needs approval, which I have asked for by DM."
LONGEST_IN_MESSAGES = 7000

_PART = 1400  # leaves room in a message for our own words
# Candidates: all but plain ASCII, a backtick that would make a fence, and a space that undoes a backslash.
_DOUBTFUL = re.compile(r"[^\t\n -~]|(?<=``)`|(?<=\\)[ \t](?=[ \t]*$)", re.MULTILINE)
# Printable to Python, but blank on a screen; and the bracket that our own marks begin with.
_DECEPTIVE = re.compile(
    r"[⟨\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_OUTCOMES: dict[ApprovalEnd, str] = {
    "allowed": "✅ **Allowed**",
    "allowed_for_task": "✅ **Allowed for this task**",
    "allowed_site": "✅ **Site allowed here**",
    "denied": "🚫 **Denied**",
    "expired": "⌛ **Denied**, as nobody answered in time",
    "undeliverable": "🚫 **Denied**, as no approver could be reached",
    "skipped": "⏹️ **Withdrawn**, as new instructions arrived",
    "void": "⏹️ **Withdrawn**, as the work has ended or changed",
}


def visible(details: str) -> str:
    def mark(found: re.Match[str]) -> str:
        character = found[0]
        is_plain = not character.isascii() and character.isprintable() and not _DECEPTIVE.match(character)
        return character if is_plain else f"⟨U+{ord(character):04X}⟩"

    return _DOUBTFUL.sub(mark, details)


def question(approval: Approval, task: Task | None, route: Route, ping: str) -> list[Content]:
    """The last message has the buttons, and its last line is what `answered` replaces."""
    files: tuple[File, ...] = ()
    if route.is_local:
        texts = [code_block(approval.details)]
    elif len(approval.details) > LONGEST_IN_MESSAGES:
        texts = ["", "It is too long for messages: all of it is in the file above."]
        files = (File("request.txt", text=approval.details),)
    else:
        texts = list(_blocks(approval.details))
    texts[0] = f"{_heading(approval, task, route, len(texts))}\n{texts[0]}"
    scope, mention = "task" if task else "reply", f"<@{ping}> " if ping else ""
    why = "It has read outside text, which may be steering it. " if approval.is_confirmation else ""
    footer = (
        f"{mention}{why}**Allow it?** No answer by <t:{int(approval.due_at or 0)}:t> is a no. "
        f"“For this task” lets it {approval.action} again, unasked, until this {scope} ends."
    )
    buttons = (
        Button("Allow", "allow", approval.id),
        Button("Allow for this task", "allow-task", approval.id),
        *([Button("Always allow this site", "allow-site", approval.id)] if approval.site else []),
        Button("Deny", "deny", approval.id),
    )
    before = (Content(text, files=files) for text in texts[:-1])
    return [*before, Content(f"{texts[-1]}\n{footer}", buttons, ping=ping)]


def answered(approval: Approval, asked: Content, route: Route) -> Content:
    if route.is_local:  # a terminal cannot change what it has printed
        _, _, last_line = approval.details.rstrip().rpartition("\n")
        return Content(f"{outcome(approval)}: {inline_code(shorten(last_line, 60))}")
    shown, _, _ = asked.text.rpartition("\n")
    return Content(f"{shown}\n{outcome(approval)}.")


def outcome(approval: Approval) -> str:
    assert approval.outcome
    by = "" if approval.decided_by in ("", LOCAL_ASKER) else f" by {mention_of(approval.decided_by)}"
    return _OUTCOMES[approval.outcome] + by


def _heading(approval: Approval, task: Task | None, route: Route, parts: int) -> str:
    who = f"The sub-agent `#{task.number}` **{escape(shorten(task.label, 40))}**" if task else "The agent"
    if approval.asker != LOCAL_ASKER:
        origin = decode_route(approval.route)
        where = "a DM" if origin.is_direct else f"<#{origin.target}>"
        who += f", working for {mention_of(approval.asker)}{'' if origin == route else f' in {where}'},"
    return f"🔐 {who} asks to **{approval.action}**{f' (in {parts} messages)' if parts > 1 else ''}:"


def _blocks(details: str) -> Iterator[str]:
    lead = ""
    while len(details) > _PART:
        lines = details.rfind("\n", _PART // 2, _PART) + 1
        yield lead + code_block(details[: lines or _PART])
        details, lead = details[lines or _PART :], "" if lines else "-# The same line goes on:\n"
    yield lead + code_block(details)
