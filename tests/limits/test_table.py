"""docs/limits.md says what the code does."""

import pkgutil
import re
from functools import reduce
from pathlib import Path

from pydantic.alias_generators import to_snake

from bot.config.loading import config_from

PAGE = Path(__file__).parents[2] / "docs" / "limits.md"
UNITS = {"KiB": 1024, "MiB": 1024**2, "MB": 10**6, "hours": 3600, "days": 86_400}


def test_every_limit_in_the_table_is_the_value_of_its_constant_or_key(tmp_path):
    defaults = config_from({}, state_dir=tmp_path, environ={"OPENAI_API_KEY": "unused"})

    def value_of(name):
        if name.startswith("bot."):
            return pkgutil.resolve_name(name)
        return reduce(getattr, map(to_snake, name.split(".")), defaults)

    table = PAGE.read_text().partition("\n## ")[0]
    rows = [line.split("|")[1:-1] for line in table.splitlines() if re.match(r"\| [^*]", line)][1:]
    assert rows
    for what, limit, _, set_by in rows:
        first, *beside = re.findall(r"`(.+?)`", set_by)
        names = [first, *(f"{first.rpartition('.')[0]}.{name}" for name in beside)]
        amounts = re.findall(r"(\d+(?:,\d{3})*) ?(\w*)", limit)
        stated = [int(number.replace(",", "")) * UNITS.get(unit, 1) for number, unit in amounts]
        assert stated == list(map(value_of, names)), what
