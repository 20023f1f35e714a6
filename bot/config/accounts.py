"""Bot accounts as they run: each one's own settings over those of `channels.discord`."""

from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from pydantic import SecretStr

from bot.config.problems import KeyPath, Problems, dotted
from bot.config.schema.base import overlaid
from bot.config.schema.conversation import GroupChat
from bot.config.schema.discord import MOST_HISTORY, Account, Discord, Guild, proxy_url
from bot.config.schema.ids import ANY
from bot.config.schema.tools import ToolRules
from bot.core.routes import DEFAULT_ACCOUNT

DISCORD = ("channels", "discord")
PROXY_VARIABLES = ("https_proxy", "HTTPS_PROXY")  # as in curl, the lower-case form wins
NO_PROXY_VARIABLES = ("no_proxy", "NO_PROXY")


def resolve_accounts(
    discord: Discord, group_chat: GroupChat, variables: Mapping[str, str], problems: Problems
) -> dict[str, Account]:
    """The default account comes first."""
    if "history_limit" not in discord.model_fields_set:
        discord = discord.model_copy(update={"history_limit": min(group_chat.history_limit, MOST_HISTORY)})
    if discord.enabled and not discord.proxy:
        discord = discord.model_copy(update={"proxy": _proxy_from(variables, problems)})
    written = dict(discord.accounts)
    if discord.token or not written:
        written = {DEFAULT_ACCOUNT: Account()} | written
    accounts = {name: _resolve(name, own, discord, variables) for name, own in written.items()}
    _check(accounts, discord, problems)
    first = [name for name in (discord.default_account, DEFAULT_ACCOUNT) if name in accounts]
    accounts = _one_per_token({name: accounts[name] for name in (*first, *accounts)}, discord, problems)
    return dict(sorted(accounts.items(), key=lambda named: not named[1].enabled))


def removed_account(discord: Discord) -> Account:
    """For stored work of an account that is gone. Its servers' rules went with it, so no tool is left."""
    guilds = {ANY: Guild(tools=ToolRules(deny=(ANY,)))}
    closed = {"enabled": False, "token": None, "dm_policy": "disabled", "group_policy": "disabled"}
    return discord.model_copy(update={**closed, "guilds": guilds})


def path_of(discord: Discord, account_id: str, setting: str) -> KeyPath:
    """Where an account's setting is written, or would have to be."""
    own = discord.accounts.get(account_id)
    is_shared = setting in discord.model_fields_set and (setting != "token" or account_id == DEFAULT_ACCOUNT)
    is_own = own is not None and (setting in own.model_fields_set or not is_shared)
    key = Account.model_fields[setting].alias or setting
    return (*DISCORD, "accounts", account_id, key) if is_own else (*DISCORD, key)


def proxy_passwords(accounts: Mapping[str, Account]) -> set[str]:
    """Return the passwords in the accounts' proxy URLs, both as written and decoded."""
    written = (urlsplit(it.proxy_address or "").password for it in accounts.values())
    return {form for password in written if password for form in (password, unquote(password))}


def _proxy_from(variables: Mapping[str, str], problems: Problems) -> SecretStr | None:
    """discord.py takes one proxy for all of Discord's hosts, so `NO_PROXY` is matched against the API's."""
    if not (name := next((it for it in PROXY_VARIABLES if variables.get(it, "").strip()), None)):
        return None
    exempt = next(filter(None, map(variables.get, NO_PROXY_VARIABLES)), "")
    domains = {it.strip().lstrip(".").lower() for it in exempt.split(",")}
    if exempt == "*" or domains & {"discord.com", "com"}:
        return None
    try:
        return SecretStr(proxy_url(variables[name].strip()))
    except ValueError as error:  # it may be meant for other programs
        problems.warn(f"{name} is not used for Discord, as it {error}.")
        return None


def _resolve(name: str, own: Account, discord: Discord, variables: Mapping[str, str]) -> Account:
    token = own.token
    if name == DEFAULT_ACCOUNT:
        token = token or discord.token or SecretStr(variables.get("DISCORD_BOT_TOKEN", ""))
    text = token.get_secret_value().strip().removeprefix("Bot ") if token else ""
    return overlaid(discord, own).model_copy(
        update={
            "enabled": discord.enabled and own.enabled,
            "token": SecretStr(text) or None,
            "thread_bindings": overlaid(discord.thread_bindings, own.thread_bindings),
            "exec_approvals": overlaid(discord.exec_approvals, own.exec_approvals),
            "actions": overlaid(discord.actions, own.actions),
        }
    )


def _check(accounts: Mapping[str, Account], discord: Discord, problems: Problems) -> None:
    if discord.default_account not in (None, *accounts):
        complaint = f'"{discord.default_account}" is not an account; use {", ".join(accounts)}'
        problems.error((*DISCORD, "defaultAccount"), complaint)
    for name, account in accounts.items():
        if account.dm_policy == "open" and account.allow_from and ANY not in account.allow_from:
            problems.error(
                path_of(discord, name, "dm_policy")[:-1],
                'dmPolicy "open" hears everyone, but allowFrom names only some; '
                'add "*" to allowFrom, or use dmPolicy "allowlist"',
            )
        if account.enabled and not account.token and name != DEFAULT_ACCOUNT:
            problems.error(
                path_of(discord, name, "token"), "is required, as each account is a bot of its own"
            )


def _one_per_token(accounts: dict[str, Account], discord: Discord, problems: Problems) -> dict[str, Account]:
    holders: dict[SecretStr, str] = {}
    for name, account in accounts.items():
        if account.enabled and account.token and (holder := holders.setdefault(account.token, name)) != name:
            problems.warn(
                f'{dotted(path_of(discord, name, "token"))} is also the token of "{holder}", '
                f'so "{name}" stays off: all would be answered twice.'
            )
            accounts[name] = account.model_copy(update={"enabled": False})
    return accounts
