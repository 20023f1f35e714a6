"""What must hold once the bot has come to rest, whatever has happened to it on the way.

await come_to_rest(world)
check(world, lines=["Hello", "Relayed: Two flights found"])
"""

import json
from collections import Counter, defaultdict

from bot.core.entries import Input, Reply, ToolResult, decode
from bot.sessions.posts import content_of
from storage import approvals, cards, facts, outbox, runs, transcript_files, transcripts
from storage.database import snapshot
from storage.tables import Approval, Binding, Mail, Post, Run, Session, Task, Transcript
from storage.transaction import rows_of
from tests.harness.waiting import PATIENCE, eventually, section

ROWS = {table: rows_of(table) for table in (Approval, Binding, Mail, Post, Session, Task, Transcript)}


def read(world, probe):
    with snapshot(world.bot.store) as tx:
        return probe(tx)


def rows(tx, table):
    return tx.all(ROWS[table])


async def come_to_rest(world, *, within=PATIENCE):
    """Wait until the bot has dealt with every message, and has nothing live or unsent left."""

    def left():
        return read(world, lambda tx: unfinished(tx, world.discord))

    def report():
        return section("Unfinished", left()) + world.report()

    await eventually(lambda: not left(), "the bot to come to rest", within=within, report=report)


def unfinished(tx, discord):
    floor, *done = map(int, (facts.recall(tx, f"{facts.CURSOR_OF}default") or "0").split())
    kinds = {
        "message": [it for it in _said(discord) if it.id > floor and it.id not in done],
        "run": runs.all_live(tx),
        "task": [it for it in rows(tx, Task) if not it.ended_at or it.delivery in ("pending", "reading")],
        "mail": [it for it in rows(tx, Mail) if it.wakes and not it.read_at],
        "post": outbox.all_pending(tx),
        "card": cards.all_open(tx),
        "approval": approvals.all_open(tx) or [it for it in rows(tx, Approval) if not it.told],
        "thread": [it for it in rows(tx, Binding) if not (it.place or it.ended_at)],
        "transcript file": transcript_files.stale(tx),
    }
    return [f"{kind}: {each!r}" for kind, found in kinds.items() for each in found]


def check(world, lines=None, *, reported=(), blocked=()):
    """`lines` are all the lines that the bot should have posted outside its cards, in any order.

    `reported` are the labels of tasks whose answer people were told could not be written.
    `blocked` are the texts of posts that Discord has refused.
    """
    with snapshot(world.bot.store) as tx:
        histories = histories_in(tx)
        # A run that is given up leaves its calls open, and each request then fills in their results.
        given_up = {run.session_key for run in tx.all(rows_of(Run)) if run.state == "tombstoned"}
        _each_history_is_valid({key: it for key, it in histories.items() if key not in given_up})
        _each_message_was_read_once(world.discord, histories)
        _each_result_was_handed_over_once(tx, histories, reported)
        _discord_shows_the_outbox(tx, world.discord, blocked)
        _each_thread_has_its_binding(tx, world.discord)
        _the_files_are_whole(tx, world.bot.state_dir)
    assert not world.model.rejected, f"A provider would refuse {world.model.rejected}"
    if lines is not None:
        same("lines on Discord", posted_lines(world.discord), lines)


def histories_in(tx):
    """Each session's entries, by its key, without those that a fork has copied."""
    histories = defaultdict(list)
    for transcript in rows(tx, Transcript):
        own = _entries(tx, transcript)[transcript.inherited :]
        histories[transcript.session_key] += [decode(entry.body) for entry in own]
    return histories


def same(what, found, expected):
    found, expected = Counter(found), Counter(expected)
    lost, extra = [*(expected - found).elements()], [*(found - expected).elements()]
    assert found == expected, f"Of the {what}, lost: {lost}; doubled or stray: {extra}"


def replies(discord, channel=None):
    return [post for post in discord.posts(channel=channel) if "Log" not in post.buttons]


def posted_lines(discord, channel=None):
    return [line for post in replies(discord, channel) for line in post.text.splitlines() if line]


def _said(discord):
    return [message for message in discord.messages if not message.author.bot]


def _entries(tx, transcript):
    return transcripts.entries(tx, transcript.id, 0, transcript.length)


def _each_history_is_valid(histories):
    for key, history in histories.items():
        unanswered = []
        for entry in history:
            if isinstance(entry, ToolResult):
                assert entry.call_id in unanswered, f"In {key}, {entry} answers no open call"
                unanswered.remove(entry.call_id)
            else:
                assert not unanswered, f"In {key}, the calls {unanswered} have no result"
                unanswered = [call.id for call in entry.calls] if isinstance(entry, Reply) else []


def _inputs(history, *sources):
    return [entry.text for entry in history if isinstance(entry, Input) and entry.source in sources]


def _each_message_was_read_once(discord, histories):
    """So no message of a test may be the end of another."""
    said = [message.content.removeprefix(discord.bot.mention).strip() for message in _said(discord)]
    inputs = [text for history in histories.values() for text in _inputs(history, "person", "task")]
    lines = [line for text in inputs for line in text.splitlines()]
    same("messages read", [it for it in set(said) for line in lines if line.endswith(it)], said)


def _each_result_was_handed_over_once(tx, histories, reported):
    """One that wakes nobody waits in the mailbox for its requester's next turn."""
    unread = [it for it in rows(tx, Mail) if it.kind == "completion" and not it.read_at]
    tasks = rows(tx, Task)
    failed = [it for it in tasks if it.delivery == "failed" and it.label not in reported]
    assert not failed, f"Not delivered: {failed}"
    for (recipient, child), ended in Counter((it.recipient_key, it.child_key) for it in tasks).items():
        texts = _inputs(histories.get(recipient, ()), "completion")
        texts += [letter.text for letter in unread if letter.session_key == recipient]
        told = sum(text.count(f"sessionKey {child},") for text in texts)
        assert not recipient or told == ended, f"{recipient} has {told} of the {ended} results of {child}"


def _discord_shows_the_outbox(tx, discord, blocked):
    posts, shown = rows(tx, Post), discord.posts()
    same("posts given up", [content_of(post).text for post in posts if post.error], blocked)
    answers = {message for interaction in discord.interactions.values() for message in interaction.messages}
    known = {post.message_id for post in posts}
    stray = [it for it in shown if str(it.id) not in known and it not in answers]
    assert not stray, f"On Discord, doubled or stray: {stray}"
    ids = defaultdict(list)
    for post in sorted(posts, key=lambda post: post.id):
        if post.message_id and post.kind != "thread":
            ids[post.place].append(int(post.message_id))
    assert all(sent == sorted(set(sent)) for sent in ids.values()), (
        f"Out of order, or taken for another: {ids}"
    )
    drafts = [post for post in posts if post.kind == "passing" and post.source and not post.replaces]
    assert not (left := [it for it in drafts if outbox.open_draft(tx, it.key)]), f"Drafts left: {left}"
    assert not (live := [it for it in shown if {"Stop", "Allow"} & {*it.buttons}]), f"Still live: {live}"


def _each_thread_has_its_binding(tx, discord):
    places = [binding.place for binding in rows(tx, Binding) if binding.place]
    for thread in discord.threads():
        assert any(str(thread.id) in place for place in places), f"Nobody is bound to {thread}"


def _the_files_are_whole(tx, state_dir):
    kept = [transcript for transcript in rows(tx, Transcript) if transcript.length]
    files = [path for path in state_dir.glob("agents/*/sessions/*") if path.stat().st_size]
    same("transcript files", [str(path.relative_to(state_dir)) for path in files], [it.file for it in kept])
    for transcript in kept:
        assert transcript.file.count(".deleted.") <= 1, f"{transcript.file} was renamed twice"
        copied = [
            json.loads(line)["entry"] for line in (state_dir / transcript.file).read_bytes().splitlines()
        ]
        stored = [json.loads(entry.body) for entry in _entries(tx, transcript)]
        assert copied == stored, f"{transcript.file} differs from the store"
