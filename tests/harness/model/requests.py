"""One recorded request, and how to read a conversation out of it."""

import re
import time
from dataclasses import dataclass, field

RESULT = re.compile(r"^\[Subagent Result\].*?^<data>\n(.*?)\n?^</data>$", re.DOTALL | re.MULTILINE)
# These quote the texts of tasks, so they would set off those tasks' scripts.
QUOTING = re.compile(r"^\[(Subagent Result|Active Subagents|Summary)\].*?^</data>$", re.DOTALL | re.MULTILINE)
FENCED = re.compile(r"<(data|data-\w+)>[^\n]*\n(.*)\n</\1>", re.DOTALL)
SYSTEM_ROLES = ("system", "developer")


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def unfenced(result):
    """A tool's result without a fence that is around all of it."""
    return found[2] if (found := FENCED.fullmatch(result)) else result


@dataclass(eq=False, repr=False)
class Request:
    body: dict
    size: int
    api_key: str
    at: float = field(default_factory=time.monotonic)
    ended_at: float | None = None
    hung_up: bool = False
    rejection: str | None = None
    cue: str | None = None
    step: int = 0  # assistant messages since the cue
    raw: bytes = b""  # as it was sent, whereas `body` always has the form of chat completions

    def __repr__(self):
        outcome = self.rejection or ("hung up" if self.hung_up else "ended" if self.ended_at else "open")
        return f"cue {self.cue!r} step {self.step} ({outcome}): {self.latest[:300]!r}"

    @property
    def model(self):
        return self.body["model"]

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def tools(self):
        """The schemas of the tools on offer, by name."""
        return {tool["function"]["name"]: tool["function"] for tool in self.body.get("tools", [])}

    @property
    def system(self):
        return "\n".join(text_of(each) for each in self.messages if each["role"] in SYSTEM_ROLES)

    @property
    def text(self):
        """The whole conversation, without the system prompt."""
        return "\n".join(text_of(each) for each in self.messages if each["role"] not in SYSTEM_ROLES)

    @property
    def latest(self):
        """The input since the last assistant message."""
        return "\n".join(self._latest("user", "tool"))

    @property
    def tool_results(self):
        """The tool results since the last assistant message, `unfenced`."""
        return list(map(unfenced, self.fenced_results))

    @property
    def fenced_results(self):
        return self._latest("tool")

    @property
    def results(self):
        """The children's results since the last assistant message."""
        return [result for text in self._latest("user") for result in RESULT.findall(text)]

    def _latest(self, *roles):
        replies = [index for index, each in enumerate(self.messages) if each["role"] == "assistant"]
        unanswered = self.messages[replies[-1] + 1 :] if replies else self.messages
        return [text_of(each) for each in unanswered if each["role"] in roles]


def locate(messages, cues):
    """Return the newest cue and the number of assistant messages after it."""
    replies = 0
    for message in reversed(messages):
        if message["role"] == "assistant":
            replies += 1
        elif message["role"] == "user":
            text = QUOTING.sub("", text_of(message))
            # Quoted history comes before the person's own words, so the cue that ends last wins.
            found = [(text.rfind(cue) + len(cue), len(cue), cue) for cue in cues if cue in text]
            if found:
                return max(found)[-1], replies
    return None, replies


def find_flaw(messages):
    """Why a strict provider would refuse this history, if it would."""
    unanswered = []
    for index, message in enumerate(messages):
        if message["role"] == "tool":
            if message.get("tool_call_id") not in unanswered:
                return f"messages[{index}] answers no open tool call"
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            break
        else:
            unanswered = [each["id"] for each in message.get("tool_calls") or []]
        if _is_empty(message):
            return f"messages[{index}] is empty"
    if unanswered:
        return f"tool calls {unanswered} have no result"
    return None if messages else "there are no messages"


def _is_empty(message):
    content = message.get("content")
    has_media = isinstance(content, list) and any(part["type"] != "text" for part in content)
    return not (text_of(message).strip() or has_media or message.get("tool_calls"))
