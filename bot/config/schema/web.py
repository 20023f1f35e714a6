"""`tools.web`."""

from pydantic import StrictBool

from bot.config.schema.base import Section, section


class Fetch(Section):
    enabled: StrictBool = True
    allow_private_network: StrictBool = False


class Search(Section):
    enabled: StrictBool = True


class Web(Section):
    fetch: Fetch = section()
    search: Search = section()
