"""What a person is asked to allow."""

from typing import NamedTuple


class Question(NamedTuple):
    action: str  # in our own words, such as "run a command on the host"
    details: str  # all that the model chose; it is shown whole, as text
    setting: str  # the key with which an admin can do without the question
