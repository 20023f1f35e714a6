"""Through the Developer Portal: the token, the intent, the invitation, and who is heard."""

import re
from argparse import Namespace
from collections.abc import Callable

from bot.channels.discord import probing
from bot.channels.discord.application import PORTAL
from bot.channels.discord.probing import Application, Login
from bot.cli.checks.discord_bot import check_intent, check_invited, check_token
from bot.cli.checks.finding import Finding
from bot.cli.setup.dialogue import Dialogue
from bot.cli.setup.draft import NOT_YET, TOKEN_VARIABLE, Draft
from bot.config.accounts import DISCORD, path_of
from bot.config.schema.ids import ANY
from bot.core.errors import UserError, WrongUsage

_HOW_TO_MAKE_A_BOT = f"""\
A bot is free, and takes a minute to make:
  1. Open {PORTAL}
  2. Press New Application, and give it a name.
  3. Under Bot, switch on Message Content Intent, and save.
  4. On the same page, press Reset Token, and copy the token.
Without one, you can talk in this terminal."""
_ACCESS_RULES = {"allow_from", "guilds", "dm_policy", "group_policy"}


def set_up_discord(dialogue: Dialogue, draft: Draft, arguments: Namespace) -> bool:
    """False if Discord is skipped."""
    config = draft.outline()
    account = config.account(config.default_account)
    known = account.token.get_secret_value() if account.token else ""
    known = "" if known == NOT_YET else known
    at_token = tuple(map(str, path_of(config.channels.discord, config.default_account, "token")))
    if arguments.no_discord or not (found := _working_login(dialogue, known, account.proxy_address)):
        if known or draft.get(at_token):  # or the bot would start with a token that nobody tried
            draft.set((*DISCORD, "enabled"), False)
            dialogue.say("Discord is switched off in the config, until you run setup again.")
        return False
    login, application = found
    token = login.token
    if token != known:
        draft.set_secret(at_token, token)
    elif token in draft.variables.get(TOKEN_VARIABLE, ""):
        draft.remember(TOKEN_VARIABLE)
    if not config.channels.discord.enabled:
        draft.set((*DISCORD, "enabled"), True)

    application = _until(dialogue, check_intent, login, application, "Press Enter when that is done")
    application = _until(
        dialogue, check_invited, login, application, "Press Enter when that is done, or type later"
    )
    if not account.model_fields_set & _ACCESS_RULES:
        _choose_access(dialogue, draft, login, application, arguments)
    elif arguments.allow or arguments.allow_members:
        raise WrongUsage(f"The config already says who is heard; change channels.discord in {draft.file}.")
    else:
        dialogue.confirm_done("The config already says who is heard.")
    return True


def _working_login(dialogue: Dialogue, known: str, proxy: str | None) -> tuple[Login, Application] | None:
    dialogue.heading("Discord")
    if dialogue.unattended and not known:
        raise WrongUsage(f"There is no Discord token; set {TOKEN_VARIABLE}, or add --no-discord.")
    dialogue.say("There is a bot token already." if known else _HOW_TO_MAKE_A_BOT)
    then = f"put it in {TOKEN_VARIABLE}" if dialogue.unattended else "paste that here"
    while token := known or dialogue.ask_secret("Bot token (Enter skips Discord)").removeprefix("Bot "):
        finding, application = dialogue.wait(
            "Asking Discord", check_token(login := Login(token, proxy), then)
        )
        dialogue.report(finding)
        if application:
            return login, application
        known = ""
    return None


def _until(
    dialogue: Dialogue,
    check: Callable[[Application], Finding],
    login: Login,
    application: Application,
    question: str,
) -> Application:
    """Waits while the person does something in the browser. Only a warning can be put off."""
    while not dialogue.report(finding := check(application)) and not dialogue.unattended:
        if dialogue.ask(question) and finding.status == "warning":
            break
        try:
            application = dialogue.wait("Asking Discord", probing.application(login))
        except probing.TokenRefused:
            raise UserError("The token has been reset meanwhile; run setup again with the new one.") from None
        except UserError as fault:
            dialogue.complain(str(fault))
    return application


def _choose_access(
    dialogue: Dialogue, draft: Draft, login: Login, application: Application, arguments: Namespace
) -> None:
    owners, servers = ", ".join(application.owners.values()), ", ".join(application.servers.values())
    options = {f"Only me ({owners})": "owners", "Me, and people whom I name": "named"}
    if servers:
        options[f"Everyone in {servers}"] = "members"
    flagged = "named" if arguments.allow else "members" if arguments.allow_members else ""
    match flagged or dialogue.choose("\nWho may use the bot? You pay for what they ask.", options):
        case "named":
            people = application.owners | _named_people(dialogue, login, " ".join(arguments.allow or ()))
            draft.set((*DISCORD, "allowFrom"), list(people))
            draft.set((*DISCORD, "guilds"), {ANY: {"users": list(people)}})
            dialogue.confirm_done(f"It hears {', '.join(people.values())}.")
        case "members" if not servers:
            raise UserError(f"--allow-members needs a server; invite the bot with {application.invite_link}")
        case "members":
            draft.set((*DISCORD, "guilds"), {server_id: {} for server_id in application.servers})
            dialogue.confirm_done(f"It hears everyone in {servers}, and only {owners} in DMs.")
        case _:
            dialogue.confirm_done(f"It hears only {owners}.")


def _named_people(dialogue: Dialogue, login: Login, answer: str) -> dict[str, str]:
    if not answer:
        dialogue.say("In Discord, switch on Settings, Advanced, Developer Mode.")
        dialogue.say("Then right-click each person, and press Copy User ID.")
    while True:
        written = (answer or dialogue.ask("Their ids, with spaces between")).replace(",", " ").split()
        try:
            return dict(dialogue.wait("Asking Discord", _person(login, each)) for each in written)
        except UserError as fault:
            dialogue.complain(str(fault))
        answer = ""


async def _person(login: Login, written: str) -> tuple[str, str]:
    user_id = written.strip("<@!>")
    if re.fullmatch(r"[0-9]{1,19}", user_id) and (name := await probing.user_name(login, user_id)):
        return user_id, name
    raise UserError(f"Nobody has the id {written}; an id is a long number, not a name.")
