"""The `message` tool: posting on purpose, here or elsewhere."""

from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field, field_validator
from pydantic.json_schema import SkipJsonSchema

from bot.core.arguments import Arguments
from bot.core.errors import Refused, UserError
from bot.core.media import split_media
from bot.core.questions import Question, confirmation
from bot.core.routes import DISCORD, Route, asker_on, decode_route, sender_of
from bot.core.sanitising import is_silent, sanitise
from bot.core.targets import parse_target
from bot.sessions import folders, media, posts, speech
from bot.sessions.audience import may_send_file
from bot.subagents.caller import Caller
from bot.tools import policy
from bot.tools.tool import Output, StoreTool
from storage import runs
from storage.transaction import Transaction


class Sending(Arguments):
    parameter_aliases: ClassVar = {"message": (), "target": ("to",), "media": ("filePath", "path", "file")}

    message: str = ""
    target: str | None = Field(None, description="channel:<id> or user:<id>. Default: here.")
    media: str | None = Field(None, description="Path of a file to attach.")
    action: SkipJsonSchema[Literal["send"]] = "send"
    channel: SkipJsonSchema[Literal["discord"]] = "discord"

    @field_validator("action", mode="before")
    @classmethod
    def _point_to_reading(cls, action: object) -> object:
        """Prompts that were written for OpenClaw ask this tool to read."""
        if action in ("read", "search", "list-pins"):
            raise ValueError("call discord_read with these arguments instead")
        return action


def message(tx: Transaction, caller: Caller, arguments: Sending) -> Output:
    """Post a message or file now, while you go on working, or in another place."""
    config, session, run = caller.config, caller.session, caller.run
    assert run
    text = sanitise(arguments.message, config.redact)
    text = "" if is_silent(text) else text
    if arguments.media:
        folders.file_to_send(config, session, run, arguments.media)  # so that the model hears why not
        text = f"{_media_line(arguments.media)}\n{text}"  # first, where no open code block can hide it
    if not text:
        raise UserError("There is nothing to post. Give a message, or a file as media.")
    if route := _elsewhere(caller, arguments.target):
        text, files = media.with_files(config, run, session, text)
        if not all(may_send_file(config, session, run, Path(file.path), route) for file in files):
            raise Refused("That place has people who cannot view this one, so no file from here goes there.")
        posts.post(tx, config, run, text, route=route, source=run.id, files=files, spoken=True)
        runs.note(tx, run, shown=True)
    else:
        # Of several posts about a result, only the first takes its files and the ping.
        final = speech.speaks_by_tool(config, run, caller.tools) and not (run.hands_over and run.shown)
        speech.say(tx, config, session, run, text, final=final)
    return {"status": "sent"}


def _confirm_posting(tx: Transaction, caller: Caller, arguments: Sending) -> Question | None:
    if not (route := _elsewhere(caller, arguments.target)):
        return None
    lines = [f"To: {route.address[1]}", *([f"File: {arguments.media}"] if arguments.media else [])]
    return confirmation("post in another place", "\n".join([*lines, "", arguments.message]), may_be_long=True)


def _media_line(path: str) -> str:
    if split_media(line := f"MEDIA:{path}") != ("", [path]):
        raise UserError("A name with a line break, or a quote or space at an end, cannot be sent. Rename it.")
    return line


def _elsewhere(caller: Caller, target: str | None) -> Route | None:
    here = decode_route(caller.origin.route)
    if not target or _is_this_dm(caller, here, target):
        return None
    channel = caller.channels.get(
        sender_of(DISCORD, caller.config.default_account) if here.is_local else here.sender
    )
    route = channel.locate(target) if channel else None
    if route and route.target == here.target:
        return None
    if not policy.has_owners_rights(caller.config, caller.session, caller.origin, "message"):
        raise Refused("Only an owner's request can post elsewhere. Leave out target to post here.")
    if not route:
        raise Refused(
            "The bot may not talk there. Use channel:<id> or user:<id> of a place that it is allowed in."
        )
    return route


def _is_this_dm(caller: Caller, here: Route, target: str) -> bool:
    """A DM goes by its channel or by its person, and `locate` knows neither as this place."""
    if not (here.is_direct and not here.is_local and (named := parse_target(target))):
        return False
    if named.kind == "user":
        return asker_on(here.channel, named.value) == caller.origin.asker
    return named == ("channel", here.target)


TOOLS = (StoreTool(message, confirms=_confirm_posting),)
