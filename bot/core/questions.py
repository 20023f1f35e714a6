"""What a person is asked to allow."""

from hashlib import sha256
from typing import NamedTuple


class Question(NamedTuple):
    action: str  # in our own words, such as "run a command on the host"
    details: str  # all that the model chose; it is shown whole, as text
    setting: str  # the key with which an admin can do without the question
    may_be_long: bool = False  # its author cannot be asked to shorten it, so it can be shown as a file
    is_confirmation: bool = False  # the call is within its asker's rights, so they can answer too
    site: str = ""  # the one that an answer can allow for good

    @property
    def digest(self) -> str:
        return sha256(ascii((self.action, self.details)).encode()).hexdigest()


def confirmation(action: str, details: str, *, site: str = "", may_be_long: bool = False) -> Question:
    """Returns the question whether the asker, and not outside text, wants this call."""
    setting = "tools.confirmAfterOutsideText" + (f", or run `/network allow {site}`" if site else "")
    return Question(action, details, setting, may_be_long, is_confirmation=True, site=site)
