"""The parts of a chat message's stored text: quotes in fences, then its own words, then files."""

import re
from collections.abc import Sequence
from hashlib import blake2b
from itertools import count

from bot.core.quoting import RUNTIME

DELETED = f"{RUNTIME} A message was deleted here. Do not act on it, or repeat what it said."
DELETED_QUOTE = "(deleted)"

_CONTINUED = "\n| "
_QUOTE_END = re.compile(r"\n(?!\| )")
_FENCED = re.compile(r"^<data>\n(.*?)\n</data>$", re.MULTILINE | re.DOTALL)
_HEADING = re.compile(r"^\[From user:", re.MULTILINE)
_QUOTED_FILES = re.compile(
    rf"^{re.escape(RUNTIME)} The files of the quoted message (\d+), by user:\d+ \(images shown: (\d+)\)\.\n"
    rf".*^{re.escape(RUNTIME)} End of the files of message \1\.$",
    re.MULTILINE | re.DOTALL,
)
_QUOTED_FILES_DELETED = f"{RUNTIME} The files of a quoted message were deleted with it."


def as_one_quote(text: str) -> str:
    """Marks each line after the first as a continuation, whatever character ended the line before it."""
    return _CONTINUED.join(text.splitlines())


def without_quote(text: str, line: int) -> str:
    """Replaces one quote, counted from 0 through all fences. The others keep their numbers."""
    numbers = count()

    def blank(fenced: re.Match[str]) -> str:
        lines = (DELETED_QUOTE if next(numbers) == line else it for it in _QUOTE_END.split(fenced[1]))
        return "\n".join(["<data>", *lines, "</data>"])

    return _FENCED.sub(blank, text)


def quoted_files(message_id: int, author_id: int, report: str, images: int) -> str:
    """Frames what the model is told of a quoted message's files, so that it can be erased later.

    Such frames end the text, and their images end the list of images, in the same order.
    """
    return (
        f"{RUNTIME} The files of the quoted message {message_id}, by user:{author_id} "
        f"(images shown: {images}).\n{report}\n{RUNTIME} End of the files of message {message_id}."
    )


def quoted_files_folder(quoted_in: int | str, message_id: int | str) -> str:
    """Returns the folder's name in `attachments/`. Each quote has its own copy, which goes with it."""
    return f"{quoted_in}-{message_id}"


def without_quoted_files(text: str, images: Sequence[str], message_key: str) -> tuple[str, tuple[str, ...]]:
    """Returns the text and the images without those that came from the quoted message's files."""
    end = len(images)
    for frame in reversed(list(_QUOTED_FILES.finditer(text))):
        start = max(0, end - int(frame[2]))
        if message_key.endswith(f":{frame[1]}"):
            text = text[: frame.start()] + _QUOTED_FILES_DELETED + text[frame.end() :]
            return text, (*images[:start], *images[end:])
        end = start
    return text, tuple(images)


def without_read_message(text: str, message_id: str) -> str:
    """Blanks a message that `discord_read` has laid out, also where `read` or `grep` shows it."""
    return re.sub(rf"(?<=\[{message_id}\] )\d\d:\d\d .*(?:\n\| .*)*", DELETED_QUOTE, text)


def without_fenced(text: str) -> str:
    """Leaves out all before the speaker's heading, other people's files, and the text of the speaker's."""
    start = heading.start() if (heading := _HEADING.search(text)) else 0
    return _FENCED.sub("…", _QUOTED_FILES.sub("", text[start:]))


def saved_input_name(text: str) -> str:
    """Returns the name of the file for a message that is too long for the model."""
    return f"message-{blake2b(text.encode(), digest_size=8).hexdigest()}.txt"
