"""Failures that a person can act on. Their text is shown as it is, so it names the next step."""


class UserError(Exception):
    """One plain sentence for the person, or the model, that asked."""


class Refused(UserError):
    """The request was understood, but a rule or a limit forbids it."""


class OutcomeUnknown(UserError):
    """A tool call has no answer, but may have taken effect, or may still. It is not reported as failed."""


class ConfigError(UserError):
    """The process cannot work until an admin changes something, so restarting it is pointless."""


class WrongUsage(UserError):
    """A command line that cannot be meant as it is written."""


class Interrupted(BaseException):
    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number
