"""Services that the bot only sends to. None of them can be asked what arrived, so it is at least once."""

import asyncio
import re
from collections.abc import Sequence
from urllib.parse import quote

from bot.config.schema.outbound import Outbound
from bot.core.channel import Message, Sent, Undeliverable
from bot.core.errors import UserError
from bot.core.extras import lack_of
from bot.core.routes import OUTBOUND, Route
from bot.core.targets import Target, parse_target
from bot.runtime.services import Services

_BY_TOKEN = {"slack": "slack://{}/", "telegram": "tgram://{}/"}

# Nothing at which Apprise would split a list of recipients.
_ANY_TARGET = r"[#@!+]?[\w.:@+=-]{1,200}"
_TARGETS = {
    "slack": r"[+#@]?[\w-]{1,32}(:[0-9.]+)?|[\w.+-]+@[\w.-]+",
    "telegram": r"(-?[0-9]{1,32}|@?[A-Za-z_][\w-]+)(:[0-9]+)?",
}
# OpenClaw's spellings, and Apprise's.
_RESPELLINGS = {
    "slack": (r"^(?:channel:|user:|(?=[CDGU][A-Z0-9]{8,}$))", "+"),
    "telegram": (r"^(?:telegram|tg):|:topic(?=:)", ""),
}


class OutboundChannels:
    """One `Channel` for all of them. Apprise is imported at first use, and only ever called on a thread."""

    def __init__(self, services: Services) -> None:
        self._services = services

    async def resolve(self, target: Target) -> Route | None:
        name, _, written = target.value.partition(":")
        if (phone := parse_target(written)) and phone.kind == "phone":
            written = phone.value
        if respelling := _RESPELLINGS.get(name):
            written = re.sub(*respelling, written)
        if written and not re.fullmatch(_TARGETS.get(name, _ANY_TARGET), written, re.ASCII):
            return None
        is_usable = await asyncio.to_thread(_is_usable, name, self._url(name), written)
        return Route(OUTBOUND, "", f"{name}:{written}", kind="direct") if is_usable else None

    async def send(self, message: Message) -> Sent:
        name, target = message.route.address
        try:
            await asyncio.to_thread(_send, name, self._url(name), target, message)
        except UserError as error:
            raise Undeliverable(str(error)) from None
        return Sent(message.nonce)

    def _url(self, name: str) -> str:
        if not (settings := self._services.config.channels.outbound(name)):
            raise UserError(f"channels.{name} is no longer set up.")
        if lack := lack_of("notify"):
            raise UserError(f"Nothing can be sent to {name}: {lack}.")
        return _url_of(name, settings)

    async def find(self, message: Message) -> Sent | None:
        return None

    async def edit(self, message_id: str, message: Message) -> bool:
        return False

    async def delete(self, message_id: str, route: Route) -> None:
        raise Undeliverable("Nothing can be deleted there.")

    async def open_thread(self, message: Message) -> str:
        raise Undeliverable("There are no threads there.")

    async def first_viewer(self, route: Route, user_ids: Sequence[str]) -> str | None:
        return None

    def locate(self, target: str) -> Route | None:
        return None


def _url_of(name: str, settings: Outbound) -> str:
    if settings.url:
        return settings.url.get_secret_value()
    if not (settings.bot_token and name in _BY_TOKEN):
        raise UserError(f"Set channels.{name}.url: botToken is enough only for {' and '.join(_BY_TOKEN)}.")
    return _BY_TOKEN[name].format(quote(settings.bot_token.get_secret_value(), safe=":"))


def _is_usable(name: str, url: str, target: str) -> bool:
    from bot.channels.notifying import service_at

    return service_at(name, url, target) is not None


def _send(name: str, url: str, target: str, message: Message) -> None:
    from bot.channels.notifying import notify

    notify(name, url, target, message.content)
