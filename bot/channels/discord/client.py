"""The discord.py client: logging in, loading the cogs, and staying connected."""

import asyncio
from functools import partial

import discord
from discord.ext import commands
from loguru import logger

from bot.channels.discord import internals
from bot.channels.discord.application import PORTAL, owners_of, sync_commands
from bot.channels.discord.fencing import fenced_by
from bot.channels.discord.intake import Intake
from bot.channels.discord.posting import Poster
from bot.channels.discord.reading import NETWORK_FAULTS
from bot.channels.discord.reception import Reception
from bot.channels.discord.standing import still_hears
from bot.channels.discord.typing_indicator import TypingIndicator
from bot.channels.discord.watchdog import LoginLimiter, Watchdog
from bot.commands.catalogue import COMMANDS
from bot.commands.desk import Desk
from bot.core.background import Background, first_of
from bot.core.errors import ConfigError
from bot.core.routes import DEFAULT_ACCOUNT
from bot.runtime.services import Services
from storage import backoff, facts

COGS = (
    "cogs.messages",
    "cogs.subagents",
    "cogs.threads",
    "cogs.session",
    "cogs.general",
    "cogs.components",
    "cogs.permissions",
)
MAX_PAUSE = 60

_AUTHENTICATION_FAILED = 4004


class Client(commands.Bot):
    """One account's connection to Discord."""

    def __init__(self, services: Services, account: str = DEFAULT_ACCOUNT) -> None:
        super().__init__(
            command_prefix=(),
            help_command=None,
            intents=discord.Intents(guilds=True, messages=True, message_content=True),
            allowed_mentions=discord.AllowedMentions.none(),
            # Installed for a person, commands would appear in places where the bot cannot post.
            allowed_installs=discord.app_commands.AppInstallationType(guild=True),
            allowed_contexts=discord.app_commands.AppCommandContext(guild=True, dm_channel=True),
            chunk_guilds_at_startup=False,
            max_messages=None,
            proxy=services.config.account(account).proxy_address,
            http_trace=fenced_by(services.store),
        )
        self.services = services
        self.desk = Desk(services, COMMANDS)
        self.account = account
        self.reception = Reception(self, services, account)
        self.intake = Intake(self, services, self.reception, self.desk)
        self.background = Background()
        self._logged_in = asyncio.Event()
        self._logins = LoginLimiter(services.store, account)
        self.watchdog = Watchdog(self, self.background, self._logins)
        self.sender = f"discord:{account}"
        services.channels[self.sender] = self._poster = Poster(self, self._logged_in, self.reception)
        services.still_hears[self.sender] = partial(still_hears, self, self._logged_in, services)
        services.learns_viewers[self.sender] = self.reception.viewers.wait_for
        services.progress_listeners.append(
            TypingIndicator(self.sender, self._poster, self.background).on_progress
        )

    async def recall(self) -> None:
        """Runs that resume before the login must already know whose rights they have."""
        await self.intake.recall()
        await self._logins.load()
        self._set_owners(await self.services.store.read(facts.application_owners, self.account))

    async def serve(self, token: str) -> None:
        """Raises `ConfigError` if only an admin can help. A network fault is waited out."""
        try:
            await self._log_in(token)
            await first_of(self.watchdog.stay_connected(), self._fail_once_revoked())
        except discord.LoginFailure:
            raise ConfigError(self._bad_token()) from None
        except discord.PrivilegedIntentsRequired:
            page = f"{PORTAL}/{self.application_id}/bot"
            raise ConfigError(f"The bot lacks the Message Content intent; switch it on at {page}.") from None
        except discord.ConnectionClosed as closed:
            refusal = f"Discord closed the connection for good, with code {closed.code}."
            raise ConfigError(
                self._bad_token() if closed.code == _AUTHENTICATION_FAILED else refusal
            ) from None

    async def setup_hook(self) -> None:
        for name in COGS:
            await self.load_extension(name)
        if not self.services.config.commands.native:
            self.tree.clear_commands(guild=None)  # the sync then takes them off Discord too
        self._logged_in.set()
        self.background.start(self._learn_owners())
        self.background.start(sync_commands(self.tree))

    async def on_message(self, message: discord.Message, /) -> None:
        """There are no prefix commands to look for."""

    async def before_identify_hook(self, shard_id: int | None, *, initial: bool = False) -> None:
        await super().before_identify_hook(shard_id, initial=initial)
        self._logins.note_login()

    async def on_connect(self) -> None:
        self.watchdog.note_connected()
        logger.info("Connected to Discord as {}.", self.user)

    async def on_resumed(self) -> None:
        self.watchdog.note_connected()

    async def on_disconnect(self) -> None:
        self.watchdog.note_disconnected()

    def _bad_token(self) -> str:
        config = self.services.config
        whose = f' of the account "{self.account}"' if config.channels.discord.accounts else ""
        variable = "DISCORD_BOT_TOKEN or " if self.account == DEFAULT_ACCOUNT else ""
        return (
            f"Discord refused the bot token{whose}; get a new one under Bot at {PORTAL}, "
            f"and put it in {variable}{config.key_of(self.account, 'token')}."
        )

    async def _log_in(self, token: str) -> None:
        for pause in backoff.delays(1, MAX_PAUSE):
            try:
                await self.login(token)
                return
            except NETWORK_FAULTS as error:
                logger.warning("Discord cannot be reached ({}); trying again in {} s.", error, pause)
                await internals.reset_http_session(self)
            await asyncio.sleep(pause)

    async def _fail_once_revoked(self) -> None:
        """The socket can outlive its token, and repeating refused requests gets an address banned."""
        await self._poster.token_refused.wait()
        raise discord.LoginFailure

    async def _learn_owners(self) -> None:
        assert self.application
        owners = [str(user.id) for user in owners_of(self.application)]
        self._set_owners(owners)
        await self.services.store.write(facts.note_application_owners, self.account, owners)

    def _set_owners(self, of_application: list[str]) -> None:
        """Owners have their rights on every account, so owning another account's application gives none."""
        config = self.services.config
        if self.account != config.default_account:
            return
        self.services.config = config.with_application_owners(of_application)
