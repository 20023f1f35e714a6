"""The limits of well-known models, and the reasoning efforts that each of them accepts."""

import re
from dataclasses import dataclass
from typing import Literal, get_args

from bot.core.thinking import Thinking

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
_EFFORTS: tuple[Effort, ...] = get_args(Effort)
COMMON_EFFORTS: tuple[Effort, ...] = ("low", "medium", "high")
_UP_TO_MAX: tuple[Effort, ...] = (*COMMON_EFFORTS, "xhigh", "max")


@dataclass(frozen=True, slots=True)
class Family:
    """What a maker publishes of a line of models. It applies where the provider lists no limits."""

    vendor: str = ""
    context_window: int | None = None
    max_output: int | None = None
    efforts: tuple[Effort, ...] = ()  # from least to most
    adaptive: bool = False  # a Claude that takes an effort instead of a token budget
    breakpoints: bool = False  # a GPT whose cache is matched only at breakpoints


# The first pattern that matches the start of the name wins, so each vendor's last row takes new models.
# From GPT-5 on, the window is OpenAI's limit on input, which is lower than the advertised one.
_FAMILIES = {
    r"claude-3[.-][57]": Family("anthropic", 200_000, 8_192),
    r"claude-3": Family("anthropic", 200_000, 4_096),
    r"claude-\w+-4[.-]6": Family("anthropic", 1_000_000, 128_000, ("none", *COMMON_EFFORTS, "max"), True),
    r"claude-(opus-4[.-][78]|(opus|sonnet)-5(?![.-]\d\b)|haiku-5[.-]5)": Family(
        "anthropic", 1_000_000, 128_000, ("none", *_UP_TO_MAX), True
    ),
    r"claude-opus-4(?![.-]5)": Family("anthropic", 200_000, 32_000, _EFFORTS),
    r"claude-\w+-4": Family("anthropic", 200_000, 64_000, _EFFORTS),
    r"claude-": Family("anthropic", 1_000_000, 128_000, _UP_TO_MAX, True),
    r"gpt-4o|gpt-[\d.]+-chat|gpt-5\.3$": Family("openai", 128_000, 16_384),
    r"gpt-4\.1": Family("openai", 1_000_000, 32_768),
    r"gpt-4-(turbo|\w+-preview)": Family("openai", 128_000, 4_096),
    r"gpt-4": Family("openai", 8_192, 4_096),
    r"gpt-3": Family("openai", 16_385, 4_096),
    r"o[134]\b": Family("openai", 200_000, 100_000, COMMON_EFFORTS),
    r"gpt-[\d.]+-pro": Family("openai", 272_000, 128_000, ("high",)),
    r"gpt-5(\.1)?-codex": Family("openai", 272_000, 128_000, COMMON_EFFORTS),
    r"gpt-5\.\d-codex": Family("openai", 272_000, 128_000, (*COMMON_EFFORTS, "xhigh")),
    r"gpt-5(?!\.)": Family("openai", 272_000, 128_000, ("minimal", *COMMON_EFFORTS)),
    r"gpt-5\.1": Family("openai", 272_000, 128_000, ("none", *COMMON_EFFORTS)),
    r"gpt-5\.([23]|4-(mini|nano))": Family("openai", 272_000, 128_000, ("none", *COMMON_EFFORTS, "xhigh")),
    r"gpt-5\.[45]": Family("openai", 872_000, 128_000, ("none", *COMMON_EFFORTS, "xhigh")),
    r"gpt-5": Family("openai", 922_000, 128_000, ("none", *_UP_TO_MAX), breakpoints=True),
    r"gpt-\d": Family("openai", 922_000, 128_000, _UP_TO_MAX, breakpoints=True),
    r"gemini-(1|2\.0)": Family("google", 1_000_000, 8_192),
    r"gemini-2\.5-flash": Family("google", 1_000_000, 65_536, ("none", *COMMON_EFFORTS)),
    r"gemini-": Family("google", 1_000_000, 65_536, COMMON_EFFORTS),
}
# Routers put "vendor/" in front, Bedrock "us.vendor." and a "-v1:0" behind, and Vertex "@date" behind.
_HOSTS_ADDITIONS = re.compile(r"^([a-z-]+\.)?(anthropic|openai|google)\.|-v\d+(:\d+)?$|@.*")


def makers_name(model_id: str) -> str:
    """The model's name without what a router or a cloud adds to it."""
    return _HOSTS_ADDITIONS.sub("", model_id.lower().rpartition("/")[2])


def family_of(model_id: str) -> Family:
    name = makers_name(model_id)
    return next((family for pattern, family in _FAMILIES.items() if re.match(pattern, name)), Family())


def nearest_effort(thinking: Thinking | None, accepted: tuple[Effort, ...]) -> Effort | None:
    """The most effort that is not above the level, else the least. None leaves it to the provider."""
    if thinking is None or thinking == "adaptive" or not accepted:
        return None
    if thinking == "off":
        return accepted[0]
    efforts = [effort for effort in accepted if effort != "none"]
    within = _EFFORTS[: _EFFORTS.index(thinking) + 1]
    return next((effort for effort in reversed(efforts) if effort in within), efforts[0])
