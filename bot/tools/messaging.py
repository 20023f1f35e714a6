"""The `message` tool: posting on purpose, here or elsewhere."""

from typing import Literal

from pydantic import AliasChoices, Field
from pydantic.json_schema import SkipJsonSchema

from bot.core.arguments import Arguments
from bot.core.errors import Refused, UserError
from bot.core.routes import Route, decode_route
from bot.core.sanitising import is_silent, sanitise
from bot.sessions import folders, posts, speech
from bot.subagents.caller import Caller
from bot.tools import policy
from bot.tools.tool import Output, StoreTool
from storage import runs
from storage.transaction import Transaction


class Sending(Arguments):
    message: str = ""
    target: str | None = Field(
        None,
        description="channel:<id> or user:<id>. Default: here.",
        validation_alias=AliasChoices("target", "to"),
    )
    media: str | None = Field(
        None, description="Path of a file to attach.", validation_alias=AliasChoices("media", "filePath")
    )
    action: SkipJsonSchema[Literal["send"]] = "send"
    channel: SkipJsonSchema[Literal["discord"]] = "discord"


def message(tx: Transaction, caller: Caller, arguments: Sending) -> Output:
    """Post a message now."""
    config, session, run = caller.config, caller.session, caller.run
    assert run
    text = sanitise(arguments.message, config.redact)
    if arguments.media:
        folders.file_to_send(
            config, session.agent_id, run, arguments.media
        )  # so that the model hears why not
        text += f"\nMEDIA:{arguments.media}"
    if not text or is_silent(text):
        raise UserError("There is nothing to post. Give a message, or a file as media.")
    if route := _elsewhere(caller, arguments.target):
        text, files = speech.with_files(config, run, session.agent_id, text)
        posts.post(tx, config, run, text, route=route, source=run.id, files=files)
        runs.note(tx, run, shown=True)
    else:
        speech.say(tx, config, session, run, text, final=speech.speaks_by_tool(config, run, caller.tools))
    return {"status": "sent"}


def _elsewhere(caller: Caller, target: str | None) -> Route | None:
    here = decode_route(caller.origin.route)
    if not target:
        return None
    route = caller.channels[here.sender].locate(target)
    if route and route.target == here.target:
        return None
    if not policy.has_owners_rights(caller.config, caller.session, caller.origin, "message"):
        raise Refused("Only an owner's request can post elsewhere. Leave out target to post here.")
    if not route:
        raise Refused(
            "The bot may not talk there. Use channel:<id> or user:<id> of a place that it is allowed in."
        )
    return route


TOOLS = (StoreTool(message),)
