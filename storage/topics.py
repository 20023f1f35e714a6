"""What a commit can wake."""

from enum import Enum, auto


class Topic(Enum):
    """A kind of row that somebody acts on."""

    PLACES = auto()  # who can view a place; before all that goes by it
    TURNS = auto()  # early, since ending a turn can queue a run and a post
    QUESTIONS = auto()  # an approval is wanted
    APPROVALS = auto()  # one has ended
    QUEUE = auto()
    FENCES = auto()
    ENDS = auto()
    OUTBOX = auto()
    DEADLINES = auto()
    TRANSCRIPTS = auto()
    ERASED_FILES = auto()
    RECORDINGS = auto()  # audio that waits to be transcribed
    CARDS = auto()
    BINDINGS = auto()
    PAIRINGS = auto()
    HARNESSES = auto()  # something that a coding agent's process may be waiting for
    EVENTS = auto()  # last, since acting on any other topic can record one
