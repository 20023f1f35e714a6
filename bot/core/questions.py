"""What a person is asked to allow."""

from hashlib import sha256
from typing import NamedTuple


class Question(NamedTuple):
    action: str  # in our own words, such as "run a command on the host"
    details: str  # all that the model chose; it is shown whole, as text
    setting: str  # the key with which an admin can do without the question
    may_be_long: bool = False  # its author cannot be asked to shorten it, so it can be shown as a file

    @property
    def digest(self) -> str:
        return sha256(ascii((self.action, self.details)).encode()).hexdigest()
