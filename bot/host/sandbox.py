"""Bubblewrap: whether it works here, and the command line that shuts a program in."""

import asyncio
import glob
import shutil
import subprocess
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from bot.core.holdings import Holdings
from bot.core.markdown import shorten
from bot.host import processes
from bot.host.git_wrapper import with_settings
from bot.host.mounts import DATA, make_mount_points, mounts
from bot.sessions.reach import Reach, real

NOT_INSTALLED = "bubblewrap is not installed"
TMP_BYTES = 1024**3
ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8", "TERM": "dumb"}

_ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
# `--new-session` would take the sandbox's first process out of our group before it asks to die with us.
_IN_A_NEW_SESSION = ("--", "setsid")
_DATA_INSIDE = "/run/threadwright"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
_ETC = ("alternatives", "ld.so.cache", "passwd", "group", "nsswitch.conf", "hosts", "localtime", "os-release")
_ETC_FOR_NETWORK = (
    "resolv.conf", "services", "protocols", "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf",
    "ca-certificates/extracted", "pki/tls/certs", "pki/tls/cert.pem", "pki/ca-trust/extracted",
)  # fmt: skip


def wrap(
    argv: Sequence[str],
    reach: Reach,
    *,
    workdir: Path,
    network: bool = False,
    private: Collection[Path] = (),
    git_folders: Collection[Path] = (),
    keeps_environment: bool = False,
) -> list[str]:
    """Looks at the disk, and makes what is missing there, so call it on a thread.

    `private` is masked even among the system's files. `git_folders` are the workspaces' own: replacing
    one would lay it open in other people's sandboxes, so that cannot be done even where it can be written.
    `keeps_environment` hands on the variables that it is started with, which `ps` then does not show.
    """
    make_mount_points(reach)
    held = _swappable(reach) if _has_option("--bind-fd") else {}
    system = [real(Path(folder)) for folder in _SYSTEM]
    masked = [path for path in map(real, private) if any(map(path.is_relative_to, system))]
    if masked:
        reach = replace(reach, readable=(*reach.readable, *system), hidden=(*reach.hidden, *masked))
    return [
        *(word for folder, number in held.items() for word in _opening(folder, number)),
        *_bare_system(network=network, keeps_environment=keeps_environment),
        *mounts(reach, git_folders, held),
        *_ignoring_stand_ins([it for it in git_folders if (it / "objects").exists()]),
        *("--remount-ro", "/", "--chdir", str(workdir), *_IN_A_NEW_SESSION, *argv),
    ]


def _ignoring_stand_ins(git_folders: Collection[Path]) -> Iterator[str]:
    if git_folders:
        yield from ("--ro-bind", str(DATA), _DATA_INSIDE)
        keys = (f"includeIf.gitdir:{glob.escape(str(it))}.path" for it in git_folders)
        for variable in with_settings({}, ((key, f"{_DATA_INSIDE}/gitconfig") for key in keys)).items():
            yield from ("--setenv", *variable)


def _swappable(reach: Reach) -> dict[Path, int]:
    """Folders inside another, each with a descriptor's number. A command elsewhere could swap a link in."""
    around = {*reach.readable, *reach.writable}
    inner = [it for it in reach.writable if it.is_dir() and not around.isdisjoint(it.parents)]
    return {folder: number for number, folder in enumerate(inner, start=3)}


def _opening(folder: Path, number: int) -> list[str]:
    """Goes on to the next program with the folder open, unless a link leads there."""
    script = f'cd -P "$1" && [ "$PWD" = "$1" ] && shift && exec "$@" {number}<.'
    return ["/bin/sh", "-c", script, "sh", str(folder)]


def _bare_system(*, network: bool = False, keeps_environment: bool = False) -> Iterator[str]:
    yield from (_program() or "bwrap", *_ISOLATION)
    if network:
        yield "--share-net"
    if not keeps_environment:
        yield "--clearenv"
        for name, value in ENVIRONMENT.items():
            yield from ("--setenv", name, value)
    for folder in map(Path, _SYSTEM):
        source = ("--symlink", folder.readlink()) if folder.is_symlink() else ("--ro-bind-try", folder)
        yield from map(str, (*source, folder))
    for name in (*_ETC, *(_ETC_FOR_NETWORK if network else ())):
        yield from ("--ro-bind-try", f"/etc/{name}", f"/etc/{name}")
    yield from ("--proc", "/proc", "--dev", "/dev")
    for folder_name in ("/tmp", "/dev/shm"):
        yield from (*(("--size", str(TMP_BYTES)) if _has_option("--size") else ()), "--tmpfs", folder_name)
    yield from ("--remount-ro", "/dev")


def _program() -> str | None:
    return shutil.which("bwrap")


def _has_option(option: str) -> bool:
    """Older versions, such as Ubuntu 22.04's, lack some."""
    return option.encode() in _usage(_program() or "bwrap")


@cache
def _usage(program: str) -> bytes:
    return subprocess.run([program, "--help"], capture_output=True, env={}, check=False).stdout


async def try_out() -> str | None:
    """Why it does not work, or None."""
    if not _program():
        return NOT_INSTALLED
    try:
        argv = await asyncio.to_thread(lambda: [*_bare_system(), *_IN_A_NEW_SESSION, "true"])
        ending, _, complaint = await processes.run(argv, cwd=Path("/"), seconds=10)
    except OSError as error:
        return f"bubblewrap cannot be started ({error.strerror})"
    return (
        None if ending == 0 else f"bubblewrap fails ({shorten(' '.join(complaint.split()), 200) or ending})"
    )


class Trial:
    """Tries bubblewrap when it is first needed, once for the whole process."""

    def __init__(self) -> None:
        self.outcome: asyncio.Task[str | None] | None = None

    async def close(self) -> None:
        if self.outcome:
            self.outcome.cancel()
            await asyncio.wait([self.outcome])


async def why_unusable(holdings: Holdings) -> str | None:
    trial = holdings.shared(Trial)
    trial.outcome = trial.outcome or asyncio.create_task(try_out())
    return await asyncio.shield(trial.outcome)


def known_fault(holdings: Holdings) -> str | None:
    """For those who cannot wait for the trial."""
    outcome = holdings.shared(Trial).outcome
    if outcome and outcome.done():
        return outcome.result()
    return None if _program() else NOT_INSTALLED
