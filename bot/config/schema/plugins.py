"""`plugins`: which of the installed ones are loaded."""

from typing import Self

from pydantic import Field, StrictBool, model_validator

from bot.config.schema.base import LowerName, Section

# Plugins in OpenClaw, but parts of the bot here, with switches of their own.
_BUILT_IN = {"discord": "channels.discord.enabled", "browser": "tools.deny", "acpx": "acp.enabled"}


class PluginEntry(Section):
    enabled: StrictBool = True


class Plugins(Section):
    enabled: StrictBool = True
    allow: tuple[LowerName, ...] = ()  # empty allows all
    deny: tuple[LowerName, ...] = ()
    entries: dict[LowerName, PluginEntry] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _closes_nothing_built_in(self) -> Self:
        for name, key in _BUILT_IN.items():
            if self._shuts_out(name):
                raise ValueError(f"cannot switch off {name}, which is no plugin here; use {key}")
        return self

    def admits(self, name: str) -> bool:
        name = name.lower()
        return self.enabled and (not self.allow or name in self.allow) and not self._shuts_out(name)

    def _shuts_out(self, name: str) -> bool:
        return name in self.deny or (name in self.entries and not self.entries[name].enabled)
