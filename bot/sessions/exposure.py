"""Keeps track of what each session has read: whose words, which kinds of text, and which URLs.

A session's exposure only grows, in the transaction that stores the text, until it is started afresh.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import islice
from operator import or_

from yarl import URL

from bot.config.config import Config
from bot.core.exposure import Exposure, Provenance
from bot.core.routes import LOCAL_ASKER
from bot.core.urls import identity, urls_in
from storage import known_urls, sessions, transcripts
from storage.tables import Mail, Run, Session
from storage.transaction import Transaction

MAX_URLS_PER_TEXT = 2000


def of(session: Session) -> Exposure:
    """Returns the exposure in this row. A conversation always has something private."""
    return Exposure(session.exposure) | (Exposure.NONE if session.depth else Exposure.PRIVATE)


def add(tx: Transaction, session_key: str, exposure: Exposure) -> None:
    if exposure and exposure not in of(session := sessions.get(tx, session_key)):
        sessions.expose(tx, session, of(session) | exposure, session.speaker)


def add_mail(tx: Transaction, config: Config, run: Run, letters: Sequence[Mail]) -> Exposure:
    """Records that the run has read these, and returns its session's exposure."""
    brought = reduce(or_, (Exposure(letter.exposure) for letter in letters), Exposure.NONE)
    return add_speakers(tx, config, run, [letter.asker for letter in letters], brought)


def add_speakers(
    tx: Transaction, config: Config, run: Run, speakers: Iterable[str], brought: Exposure = Exposure.NONE
) -> Exposure:
    """Marks the session once it holds two people's words: each is then another person to the other."""
    session = sessions.get(tx, run.session_key)
    people = {session.speaker, run.asker, *speakers} - {""}
    if any(map(config.is_owner, people - {LOCAL_ASKER})):
        people.discard(LOCAL_ASKER)  # an owner, at the machine
    exposure = of(session) | brought | (Exposure.OUTSIDE if len(people) > 1 else Exposure.NONE)
    if (exposure, speaker := min(people)) != (of(session), session.speaker):
        sessions.expose(tx, session, exposure, speaker)
    return exposure


def of_message(tx: Transaction, session: Session, text: str, provenance: Provenance) -> Exposure:
    """Returns what a chat message brings, and records the URLs that people gave in it."""
    words = provenance.quoted_people if provenance.is_from_bot else f"{text}\n{provenance.quoted_people}"
    add_urls(tx, session, urls_in(words, bare=True))
    is_outside = provenance.is_from_bot or provenance.has_outside_text
    if not is_outside and provenance.own_quote_at is not None:
        # A post from before this transcript began may repeat anything that was read then.
        first = transcripts.entries(tx, session.id, 0, 1)
        is_outside = not first or provenance.own_quote_at < first[0].created_at
    return Exposure.BOTH if is_outside else Exposure.PRIVATE


def inherit(tx: Transaction, fork: Session, original_key: str) -> None:
    original = sessions.get(tx, original_key)
    sessions.expose(tx, fork, of(original) | Exposure.PRIVATE, original.speaker)


def hand_down(tx: Transaction, writer: Exposure, child: Session, text: str) -> Exposure:
    """Returns what a task or a steer brings to a child. An unmarked writer's words count as the asker's."""
    if not writer.can_leak:
        add_urls(tx, child, urls_in(text, bare=True))
    return writer if writer.is_marked else Exposure.NONE


def of_result(child: Session) -> Exposure:
    """Returns what a child's result brings. What a coding agent has read is unknown."""
    return Exposure.BOTH if child.harness else of(child)


def add_urls(tx: Transaction, session: Session, urls: Iterable[URL]) -> None:
    """Lets the session's conversation, with all its sub-agents, open these unasked."""
    spellings = (it for url in islice(urls, MAX_URLS_PER_TEXT) for it in (url, url.with_fragment(None)))
    known_urls.add(tx, session.root_key, map(identity, spellings))


def knows_url(tx: Transaction, session: Session, url: URL) -> bool:
    return known_urls.has(tx, session.root_key, identity(url))
