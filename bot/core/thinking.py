"""How hard a model is asked to think."""

from typing import Literal, get_args

Thinking = Literal["off", "minimal", "low", "medium", "high", "xhigh", "adaptive", "max"]
THINKING_LEVELS: tuple[Thinking, ...] = get_args(Thinking)
