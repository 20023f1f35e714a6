"""`skills`."""

from pydantic import Field, StrictBool

from bot.config.schema.base import Name, Section


class SkillEntry(Section):
    enabled: StrictBool = True


class Skills(Section):
    entries: dict[Name, SkillEntry] = Field(default_factory=dict)
