"""Puts ids in the place of servers' and channels' names, once.

The running bot never goes by a name: anyone can call a server of their own alike and invite a public bot,
and a channel that was renamed would lose its restrictions.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from bot.channels.discord import probing
from bot.channels.discord.probing import Application, Login
from bot.cli.setup.dialogue import Dialogue
from bot.cli.setup.draft import NOT_YET, Draft, setting_in
from bot.config.accounts import DISCORD
from bot.config.includes import INCLUDE
from bot.config.schema.ids import ANY, server_or_channel_id
from bot.core.errors import ConfigError

Entries = dict[str, Any]


def look_up_names(dialogue: Dialogue, draft: Draft) -> None:
    """A name that cannot be asked about stays, for the config's own checks to refuse."""
    lists = list(_server_lists(draft))
    if not any(_names(it) or any(_names(of) for _, of in _channel_lists(it)) for it in lists):
        return
    if not (logins := _logins(draft)):
        return
    directory = _Directory(dialogue, logins)
    for servers in lists:
        _replace(servers, directory.server)
        for server_id, channels in _channel_lists(servers):
            _replace(channels, partial(directory.channel, server_id))


class _Directory:
    def __init__(self, dialogue: Dialogue, logins: list[Login]) -> None:
        self._dialogue = dialogue
        self._bots: dict[str, tuple[Login, Application]] = {}  # by the id of a server that it is in
        for login in logins:
            application = dialogue.wait("Asking Discord", probing.application(login))
            self._bots |= dict.fromkeys(application.servers, (login, application))

    def server(self, name: str) -> str:
        names = {key: application.servers[key] for key, (_, application) in self._bots.items()}
        server_id = _only(name, names, "servers that the bot is in")
        login, application = self._bots[server_id]
        owner = self._dialogue.wait("Asking Discord", probing.server_owner(login, server_id))
        # The server that was meant may be gone or renamed, and this one a stranger's.
        if str(owner.id) not in application.owners:
            doubt = f'The server "{name}" may be {server_id}, which belongs to {owner.name} ({owner.id}).'
            if self._dialogue.unattended or not self._dialogue.agrees(f"{doubt} Is it the one?"):
                raise ConfigError(f"{doubt} Write the id of the one that you mean in place of the name.")
        self._dialogue.confirm_done(f'The server "{name}" is {server_id}.')
        return server_id

    def channel(self, server_id: str, name: str) -> str:
        if server_id not in self._bots:
            raise ConfigError(f'The bot is not in the server {server_id}, so "{name}" cannot be looked up.')
        login, _ = self._bots[server_id]
        places = self._dialogue.wait("Asking Discord", probing.places(login, server_id, ()))
        names = {place.id: place.name or "" for place in places}
        channel_id = _only(name, names, f"text channels and forums of {server_id}")
        self._dialogue.confirm_done(f'The channel "{name}" is {channel_id}.')
        return channel_id


def _only(written: str, names: Mapping[str, str], among: str) -> str:
    found = [key for key, name in names.items() if _slug(name) == _slug(written)]
    if len(found) != 1:
        outcome = f"could be {' or '.join(found)}" if found else "is not found"
        raise ConfigError(f'Among the {among}, "{written}" {outcome}. Write its id in place of the name.')
    return found[0]


def _slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.casefold()).strip("-") or name


def _replace(entries: Entries, id_of: Callable[[str], str]) -> None:
    for name in _names(entries):
        if (found := id_of(name)) in entries:
            raise ConfigError(f'"{name}" is {found}, which is listed already. Keep one of the two.')
        entries[found] = entries.pop(name)


def _names(entries: Entries) -> list[str]:
    return [key for key in entries if key.strip() not in (ANY, INCLUDE) and not server_or_channel_id(key)]


def _server_lists(draft: Draft) -> Iterator[Entries]:
    shared = setting_in(draft.document, DISCORD)
    accounts = setting_in(shared, ("accounts",))
    for account in [shared, *(accounts.values() if isinstance(accounts, dict) else ())]:
        if isinstance(servers := setting_in(account, ("guilds",)), dict):
            yield servers


def _channel_lists(servers: Entries) -> Iterator[tuple[str, Entries]]:
    """Not that of "*": there a name would stand for channels of anybody's server."""
    for key, server in servers.items():
        channels = setting_in(server, ("channels",))
        if (server_id := server_or_channel_id(key)) and isinstance(channels, dict):
            yield server_id, channels


def _logins(draft: Draft) -> list[Login]:
    for servers in _server_lists(nameless := deepcopy(draft)):
        servers.clear()
    accounts = nameless.outline().accounts.values()
    logins = [Login(it.token.get_secret_value(), it.proxy_address) for it in accounts if it.token]
    return [it for it in logins if it.token != NOT_YET]
