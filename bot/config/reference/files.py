"""The files of a checkout that are made from the schema and the example."""

import json
from pathlib import Path

from bot.config.reference.json_schema import json_schema
from bot.config.reference.tables import tables

COMMAND = "python -m bot.config.reference"

_MARK = f"<!-- All below is written by `{COMMAND}`. -->\n"


def generated(root: Path) -> dict[Path, str]:
    example = (root / "config.example.json5").read_text()
    schema, page = json_schema(example), root / "docs/configuration.md"
    return {
        root / "config.schema.json": json.dumps(schema, indent=2) + "\n",
        page: page.read_text().partition(_MARK)[0] + _MARK + tables(schema, example),
    }
