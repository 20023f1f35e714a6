"""The example file and the manual stay true to the schema."""

import copy
from functools import reduce
from operator import getitem
from pathlib import Path

import json5
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from bot.config.loading import config_from
from bot.config.providers import BUILT_IN
from bot.config.reference.meanings import uncommented
from bot.config.schema.base import Section
from bot.config.schema.settings import Settings
from bot.core.errors import ConfigError

ROOT = Path(__file__).parents[2]
EXAMPLE = (ROOT / "config.example.json5").read_text()
UNCOMMENTED = uncommented(EXAMPLE)
ENVIRON = {
    "DISCORD_BOT_TOKEN": "a.b.c",
    "ANTHROPIC_API_KEY": "one",
    "LAB_API_KEY": "two",
    "HELPDESK_TOKEN": "d.e.f",
    "SLACK_BOT_TOKEN": "xoxb-1",
    "PAGER_URL": "ntfys://example.com/topic",
}


def sections_of(config):
    return [getattr(config, name) for name in Settings.model_fields]


def own_keys(model):
    inherited = model.__base__.model_fields
    return {(model.__name__, name) for name in model.model_fields if name not in inherited}


def schema_keys(model):
    return own_keys(model).union(*map(schema_keys, model.__subclasses__()))


def written_keys(value):
    if isinstance(value, BaseModel):
        for name in value.model_fields_set:
            yield from ((model.__name__, name) for model in type(value).__mro__)
            yield from written_keys(getattr(value, name))
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from written_keys(item)


def places(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key)
            yield from places(item, (*path, key))


def test_the_example_shows_the_defaults(load):
    example, empty = load(EXAMPLE, ENVIRON), load("{}", ENVIRON)
    assert sections_of(example) == sections_of(empty)
    assert example.warnings == []


def test_the_example_shows_every_key(load):
    config = load(UNCOMMENTED, ENVIRON)
    assert config.warnings == []
    assert schema_keys(Section) - set(written_keys(sections_of(config))) == set()


def test_the_manual_has_the_default_models():
    manual = (ROOT / "docs/configuration.md").read_text()
    for each in BUILT_IN.values():
        assert not each.default_model or f"`{each.key_variable}` | `{each.default_model}`" in manual


FULL = json5.loads(UNCOMMENTED)
ODD_VALUES = [
    None,
    True,
    -1,
    0.5,
    10**30,
    "",
    "*",
    "a/b",
    "${GONE}",
    "\0",
    "\ud800",
    [],
    [[]],
    [None],
    {},
    {"": 1},
]


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(place=st.sampled_from(list(places(FULL))), value=st.sampled_from(ODD_VALUES))
def test_any_value_anywhere_loads_or_is_explained(tmp_path_factory, place, value):
    document = copy.deepcopy(FULL)
    reduce(getitem, place[:-1], document)[place[-1]] = value
    home = tmp_path_factory.getbasetemp()
    try:
        outcome = str(config_from(document, state_dir=home / "s", environ=ENVIRON | {"HOME": str(home)}).path)
    except ConfigError as error:
        outcome = str(error)
    assert "config.json5" in outcome
    assert "Input should" not in outcome
