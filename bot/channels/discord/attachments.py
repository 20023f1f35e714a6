"""Files on their way in. Each is saved and shown to the model, or the model is told why not."""

import asyncio
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import aiohttp
import discord
from loguru import logger

from bot.channels.discord.message_text import File, LinkedFile
from bot.config.config import Config
from bot.converters import audio
from bot.core.errors import UserError
from bot.core.quoting import RUNTIME
from bot.host.disk import require_room_to_save
from bot.models import images
from bot.runtime.inbox import Approach, session_key
from bot.runtime.services import Services
from bot.sessions import folders, saved_files
from bot.sessions.audience import audience_for_files, claim_workspace
from bot.tools.files.previews import previews_of
from storage import folder_changes, sessions
from storage.saved_files import Shared
from storage.tables import Recording
from storage.transaction import Transaction

MIB = 1024 * 1024
MOST_FILES = 10
LARGEST_FILE = 20 * MIB
LARGEST_TOTAL = 50 * MIB
MESSAGES_AT_ONCE = 4  # their files are held in memory
MAX_LINKED_IMAGE_BYTES = 8 * MIB  # of an embed or a component, whose size is not known beforehand
DOWNLOAD_SECONDS = 30

_NOT_IN_A_NAME = re.compile(r"[^\w.-]+")


class Received(NamedTuple):
    """What the model is told of a message's files, the images to show it, and the audio to transcribe."""

    report: str
    images: tuple[str, ...]
    recordings: tuple[Recording, ...]


async def receive(
    files: Sequence[File],
    folder_name: str,
    services: Services,
    approach: Approach,
    proxy: str | None,
    is_spoken: bool = False,
) -> Received:
    """Downloads and saves a message's files. With `is_spoken`, it is the asker's own voice message."""
    config, origin = services.config, approach.origin(services.owner)
    downloads = await _download_all(files, proxy)
    agent_id, root_key, has_own_folder = await services.store.write(_addressee, config, approach)

    def home_now() -> Shared:
        agent = config.agents_by_id.get(agent_id, config.default_agent)
        audience = audience_for_files(config, agent, approach.route, origin.asker, root_key)
        return saved_files.home_in(audience, agent.id, root_key, origin.route)

    top = PurePosixPath("attachments", folder_name)
    by_path = {top / name: data for name, data in zip(_names(files), downloads, strict=True)}
    async with saved_files.saving(services.store, home_now, str(top), source=origin.tree_id) as home:
        folder = saved_files.folder_of(config, home)
        await services.store.write(
            folder_changes.note_attachments,
            origin.tree_id,
            str(folder),
            asker=origin.asker,
            root_key=root_key,
        )
        told = folder if has_own_folder else Path()  # its relative paths start elsewhere
        label = "the sender's voice message: answer it as if they had typed it" if is_spoken else "audio"
        return await asyncio.to_thread(_take_in, config, folder, told, by_path, label)


async def save_in(
    config: Config, files: Sequence[File], folder: Path, top: PurePosixPath, proxy: str | None
) -> tuple[str, tuple[str, ...]]:
    """Like `receive`, for a message that a tool has read. The caller lists `top` as a saved file."""
    downloads = await _download_all(files, proxy)
    by_path = {top / name: data for name, data in zip(_names(files), downloads, strict=True)}
    saved = await asyncio.to_thread(
        _take_in, config, folder, folder, by_path, "audio, which read transcribes"
    )
    return saved.report, saved.images


def _addressee(tx: Transaction, config: Config, approach: Approach) -> tuple[str, str, bool]:
    """The agent, the conversation, and whether there is a `cwd`. A bound thread has those of its session."""
    session = sessions.find(tx, key := session_key(tx, config, approach))
    agent_id = session.agent_id if session else approach.agent_id
    claim_workspace(tx, config, agent_id, approach.route)
    return agent_id, session.root_key if session else key, bool(session and session.folder)


def _names(attachments: Sequence[File]) -> list[str]:
    """Short, distinct, and harmless in a path, a shell command or a prompt."""
    names: list[str] = []
    for attachment in attachments:
        written = PurePosixPath(_NOT_IN_A_NAME.sub("_", attachment.filename).strip(".-_") or "file")
        stem, suffix, copies = written.stem[:48], written.suffix[:12], 1
        name = stem + suffix
        while name.casefold() in map(str.casefold, names):
            name = f"{stem}-{(copies := copies + 1)}{suffix}"
        names.append(name)
    return names


async def _download_all(attachments: Sequence[File], proxy: str | None) -> list[bytes | str]:
    """Each file's content, or the reason why there is none."""
    room = LARGEST_TOTAL

    async def download(position: int, attachment: File) -> bytes | str:
        nonlocal room
        if position >= MOST_FILES:
            return f"only {MOST_FILES} files of a message are read"
        if attachment.size > LARGEST_FILE:
            return f"it is too large (over {LARGEST_FILE // MIB} MiB)"
        if attachment.size > room:
            return f"the message's files are too large together (over {LARGEST_TOTAL // MIB} MiB)"
        room -= attachment.size
        try:
            async with asyncio.timeout(DOWNLOAD_SECONDS):
                if isinstance(attachment, LinkedFile):
                    return await _read_linked(attachment, proxy)
                return await attachment.read()
        except TimeoutError:
            return "the download was too slow"
        except (discord.HTTPException, aiohttp.ClientError, OSError):
            return "the download failed"

    return await asyncio.gather(*(download(*each) for each in enumerate(attachments)))


async def _read_linked(file: LinkedFile, proxy: str | None) -> bytes | str:
    """Follows no redirect, which could lead away from Discord."""
    data, limit = bytearray(), file.size or MAX_LINKED_IMAGE_BYTES
    async with aiohttp.request("GET", file.url, proxy=proxy, allow_redirects=False) as response:
        if response.status != 200:
            return "the download failed"
        async for chunk in response.content.iter_any():
            data += chunk
            if len(data) > limit:
                return f"it is too large (over {limit:,} bytes)"
    return bytes(data)


def _take_in(
    config: Config, folder: Path, told: Path, downloads: dict[PurePosixPath, bytes | str], audio_label: str
) -> Received:
    others = {path: it for path, it in downloads.items() if isinstance(it, bytes) and not images.is_image(it)}
    previews = previews_of({it: others[it] for it in others if not audio.format_of(it.name)}, config.redact)
    lines, shown, recordings = [], [], []
    for path, data in downloads.items():
        if isinstance(data, str):
            lines.append(f"{RUNTIME} The attached file {path.name} was skipped: {data}.")
            continue
        opening = f"{RUNTIME} {_save(config, folder, told, path, data)}"
        if images.is_image(data):
            try:
                require_room_to_save(config, config.state_dir, images.LARGEST_BYTES)
                shown.append(images.keep(config.state_dir, data))
                lines.append(f"{opening} (an image).")
            except UserError as error:
                lines.append(f"{opening}. {error}")
            except OSError as error:
                logger.warning("Could not keep a copy of an image: {}", error)
                lines.append(f"{opening}. The image cannot be shown.")
        elif path in previews:
            lines.append(opening + previews[path])
        else:
            lines.append(line := config.redact.known(f"{opening} ({audio_label})."))
            recordings.append(Recording(path=str(folder / path), line=line, attempts=0))
    return Received("\n".join(lines), tuple(shown), tuple(recordings))


def _save(config: Config, folder: Path, told: Path, path: PurePosixPath, data: bytes) -> str:
    try:
        require_room_to_save(config, folder, len(data))
        folders.add_file(folder, path, data)
    except OSError as error:
        logger.warning("Could not save {} in {}: {}", path, folder, error)
        return f"Attached, but could not be saved: {path.name}"
    return f"Attached and saved as {told / path}"
