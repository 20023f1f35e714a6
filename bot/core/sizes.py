"""The limits on input that more than one part enforces."""

import re

from bot.core.errors import WrongUsage

LARGEST_MESSAGE = 4 * 1024 * 1024
DEEPEST_ARGUMENTS = 100  # a request that repeats them can still be written: orjson stops at 255

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])')


def check_size(message: str | bytes, name: str = "The message") -> None:
    if len(message.encode(errors="replace") if isinstance(message, str) else message) > LARGEST_MESSAGE:
        raise WrongUsage(f"{name} is larger than the limit of {LARGEST_MESSAGE // 1024**2} MiB.")


def nests_too_deeply(arguments: str) -> bool:
    if arguments.count("[") + arguments.count("{") <= DEEPEST_ARGUMENTS:
        return False
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(arguments):
        if (depth := depth + bool(token[1]) - bool(token[2])) > DEEPEST_ARGUMENTS:
            return True
    return False
