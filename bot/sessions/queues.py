"""How many messages may wait to be read."""

from bot.config.config import Config
from bot.core.errors import Refused
from storage import mail
from storage.transaction import Transaction

MOST_WAITING = 1000  # in one session from everybody, and from one person in all sessions


class QueueFull(Refused):
    def __init__(self, whose: str, first_key: str) -> None:
        super().__init__(f"Too many {whose} are waiting. I take no more until I have read them.")
        self.first_key = first_key  # the same for as long as those messages wait


def require_room(tx: Transaction, config: Config, session_key: str, asker: str) -> None:
    cap = config.messages.queue.cap
    here = [letter for letter in mail.unread(tx, session_key) if letter.kind != "completion"]
    if len(own := [letter for letter in here if letter.asker == asker]) >= cap:
        raise QueueFull("of your messages", own[0].key)
    if len(here) >= (most := max(cap, MOST_WAITING)):
        raise QueueFull("messages", here[0].key)
    count, first_key = mail.waiting_from(tx, asker)
    if count >= most:
        raise QueueFull("of your messages, here and elsewhere,", first_key)
