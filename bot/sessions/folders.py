"""Where a run's files are, and which of them it may send."""

from pathlib import Path

from bot.config.config import Config
from bot.core.channel import File
from bot.core.errors import UserError
from bot.core.markdown import inline_code, shorten
from bot.core.routes import Route, decode_route
from storage.tables import Origin


def working_folder(config: Config, agent_id: str, route: Route, asker: str) -> Path:
    """Servers share the agent's workspace. Each person's DMs have a folder of their own."""
    if route.is_direct:
        return config.state_dir / "agents" / agent_id / "private" / asker.replace(":", "-")
    return config.agents_by_id[agent_id].workspace


def file_to_send(config: Config, agent_id: str, origin: Origin, written: str) -> File:
    route, workspace = decode_route(origin.route), config.agents_by_id[agent_id].workspace
    in_owners_dm = route.is_direct and origin.asker in config.owners
    folders = [working_folder(config, agent_id, route, origin.asker), *([workspace] if in_owners_dm else [])]
    try:
        for folder in map(Path.resolve, folders):
            path = (folder / written).resolve()
            if path.is_relative_to(folder) and path.is_file():
                if not in_owners_dm and _is_memory(path, workspace):
                    break
                return File(path.name, path=str(path))
    except (OSError, ValueError, RuntimeError):  # too long, not a name at all, or a loop of links
        pass
    raise UserError(f"{inline_code(shorten(written, 100))} is not a file that I can attach from here.")


def _is_memory(path: Path, workspace: Path) -> bool:
    return (memory := workspace / "MEMORY.md").exists() and path.samefile(memory)
