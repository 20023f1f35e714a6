"""Taking over from OpenClaw. Its files are only read, so it keeps working."""

import os
import re
from pathlib import Path
from typing import Any

from bot.cli.checks.finding import Finding
from bot.cli.setup.dialogue import Dialogue
from bot.cli.setup.draft import Draft, setting_in
from bot.cli.setup.names import look_up_names
from bot.config import credentials
from bot.config.config import Config
from bot.config.includes import with_includes
from bot.config.locations import expand
from bot.config.problems import Problems
from bot.config.sources import Sources
from bot.config.syntax import read_object
from bot.config.variables import read_dotenv
from bot.core.errors import UserError

# Defaults of ours that are not OpenClaw's, by the key that would set them.
_OTHER_DEFAULTS = {
    "session.dmScope": "Each person's DMs are a conversation of their own",
    "session.reset": "Conversations are not reset each day",
    "messages.ackReaction": "The bot does not react to messages that it takes up",
    "agents.defaults.budget": "Spending is limited",
    "tools.exec": "Commands run in a sandbox, and on the host only once approved",
    "tools.toolsBySender": "Only owners have cron, the browser and MCP tools",
    "acp.enabled": "Coding agents are off",
}
_ALWAYS = (
    "Conversations, pairings and scheduled jobs are not carried over.",
    "Stop OpenClaw before you start this bot, or both will answer.",
)


def offer(dialogue: Dialogue, draft: Draft, named: Path | None) -> Draft:
    home = expand(os.environ.get("OPENCLAW_STATE_DIR") or "~/.openclaw", os.environ)
    file = expand(named or os.environ.get("OPENCLAW_CONFIG_PATH") or home / "openclaw.json", os.environ)
    if not named and (dialogue.unattended or draft.on_disk is not None or not file.is_file()):
        return draft
    dialogue.heading("OpenClaw")
    taken = Draft(draft.file, {}, draft.on_disk)
    try:
        differences = _take_over(dialogue, taken, file, file.parent if named else home)
    except UserError as error:
        problem = str(error).replace(str(draft.file), str(file))
        fix = "It cannot be taken over as it is. Correct that, and run setup with --from-openclaw."
        dialogue.report(Finding("config", "error", problem, fix))
        return draft
    dialogue.say(f"{file} can be taken over, with a copy of its workspace. What differs here:")
    dialogue.say("\n".join(f"  - {difference}" for difference in differences))
    dialogue.say("docs/from-openclaw.md, in the project, has every difference.")
    return taken if named or dialogue.agrees("Take it over?") else draft


def _take_over(dialogue: Dialogue, draft: Draft, file: Path, home: Path) -> list[str]:
    draft.document = _read_whole(file)
    draft.secrets = read_dotenv(home / ".env")
    defaults = setting_in(draft.document, ("agents", "defaults"))
    shared = defaults.pop("workspace", None) if isinstance(defaults, dict) else None
    folders = {
        agent_id: (entry.pop("workspace", None), entry.pop("agentDir", None))
        for agent_id, entry in _agent_entries(draft).items()
    }

    def folder(written: object, otherwise: Path) -> Path:
        return expand(written, os.environ, beside=file.parent) if isinstance(written, str) else otherwise

    look_up_names(dialogue, draft)
    config, left_behind = draft.outline(), []
    for agent_id in config.agents_by_id:
        workspace, agent_dir = folders.get(agent_id, (None, None))
        is_default = agent_id == config.default_agent.id
        usual = folder(shared, home / "workspace") if is_default else home / f"workspace-{agent_id}"
        if (source := folder(workspace, usual)).is_dir():
            draft.workspaces[agent_id] = source
        profiles = folder(agent_dir, home / "agents" / agent_id / "agent") / credentials.FILE_NAME
        if profiles.is_file() and not (is_default and _take_keys(draft, config, profiles)):
            left_behind.append(f"Not all logins of {profiles} are carried over.")
    unset = [
        f"{difference} ({key})."
        for key, difference in _OTHER_DEFAULTS.items()
        if draft.get(tuple(key.split("."))) is None
    ]
    warnings = [re.sub(r"^(Ignoring unknown keys) in .*?: ", r"\1: ", it) for it in config.warnings]
    return [*warnings, *left_behind, *unset, *_ALWAYS]


def _read_whole(file: Path) -> dict[str, Any]:
    """As a document that means the same in another folder."""
    problems = Problems(file)
    document: dict[str, Any] = with_includes(read_object(file, problems), file, Sources(), problems)
    if problems:
        raise problems.failure()
    document.pop("$schema", None)
    match document:
        case {"secrets": {"providers": dict(stores)}}:
            for store in stores.values():
                if isinstance(store, dict) and isinstance(path := store.get("path"), str) and "$" not in path:
                    store["path"] = str(expand(path, os.environ, beside=file.parent))
    return document


def _agent_entries(draft: Draft) -> dict[str, dict[str, Any]]:
    """Anything malformed is left for the config's own checks."""
    by_id, listed = (setting_in(draft.document, ("agents", key)) for key in ("entries", "list"))
    entries = dict(by_id) if isinstance(by_id, dict) else {}
    if isinstance(listed, list):
        entries |= {str(entry.get("id")): entry for entry in listed if isinstance(entry, dict)}
    return {agent_id.lower(): entry for agent_id, entry in entries.items() if isinstance(entry, dict)}


def _take_keys(draft: Draft, config: Config, file: Path) -> bool:
    """Whether every profile was a plain key that could be taken."""
    profiles = read_object(file, Problems(file)).get("profiles")
    taken: set[str] = set()
    for profile in profiles.values() if isinstance(profiles, dict) else ():
        match profile:
            case {"provider": str(name), "key": str(key)} if name in config.providers.keys() - taken:
                draft.set_secret(("models", "providers", name, "apiKey"), key)
                taken.add(name)
    return len(taken) == len(profiles or ())
