"""Runs git on the host without the programs that a repository names, since anyone may have written those.

Hooks and fsmonitor are turned off through variables, which reach every git that a command starts. Filters and
the like have names of the repository's choice, so `git` on the PATH is this file, which looks them up first.
It runs as a script, and imports only the standard library.
"""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

Setting = tuple[str, str]

FOLDER = Path(__file__).with_name("data") / "bin"
ALWAYS = (("core.hooksPath", os.devnull), ("core.fsmonitor", "false"), ("protocol.ext.allow", "never"))

# The settings that name a program, and what takes its place if the user's own config names none.
_REPLACEMENTS = {
    r"filter\..*\.(clean|smudge|process)|core\.askpass|credential\.(.*\.)?helper": "",
    r"core\.pager|pager\..*|diff\..*\.textconv|interactive\.difffilter": "cat",
    r"core\.sshcommand": "ssh",
    r"gpg\.(openpgp\.)?program": "gpg",
    r"gpg\.ssh\.program": "ssh-keygen",
    r"gpg\.x509\.program": "gpgsm",
    r"submodule\..*\.update": "checkout",
    # These have no neutral value, so what needs them fails.
    r".*(command|cmd|hook|\.driver|\.program|\.editor)|alias\..*|diff\.external|imap\.tunnel|instaweb\..*"
    r"|(difftool|mergetool|browser|man|lfs)\..*\.(path|clean|smudge)|sendemail\.(.*\.)?smtpserver": "false",
}
_FIRST_VALUE_WINS = r"core\.gitproxy|remote\..*\.(uploadpack|receivepack)"
_TAKES_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source")
_LOCATES = ("-C", "-c", "--git-dir", "--work-tree", "--bare")
_HOW_TO_ALLOW = "Use the sandbox, or have an admin set tools.exec.trustRepositories."


def guarded(environment: Mapping[str, str], git: str | None) -> dict[str, str]:
    """The variables of a command on the host. `git` is the real one, if there is one."""
    variables = with_settings(environment, ALWAYS)
    if not git:
        return variables
    path = f"{FOLDER}{os.pathsep}{environment['PATH']}"
    return variables | {"PATH": path, "THREADWRIGHT_GIT": git, "THREADWRIGHT_PYTHON": sys.executable}


def with_settings(environment: Mapping[str, str], settings: Iterable[Setting]) -> dict[str, str]:
    """Adds git settings that override those of every file."""
    variables = dict(environment)
    for number, (key, value) in enumerate(settings, int(environment.get("GIT_CONFIG_COUNT") or 0)):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        variables["GIT_CONFIG_COUNT"] = str(number + 1)
    return variables


def main(git: str, arguments: list[str]) -> None:
    location, position = _global_options(arguments)
    subcommand = arguments[position] if position < len(arguments) else ""
    entries = list(_config(git, *location, "config"))
    own = [(key, value) for scope, key, value in entries if scope not in ("local", "worktree")]
    theirs = [(key, value) for scope, key, value in entries if scope in ("local", "worktree")]
    top = _output(git, *location, "rev-parse", "--show-toplevel").removesuffix("\n")
    common = _output(git, *location, "rev-parse", "--path-format=absolute", "--git-common-dir")
    # Only a submodule has reason to keep its files apart from its git folder.
    is_redirected = top and "core.worktree" in dict(theirs) and not Path(top, ".git").is_file()
    theirs += (*_of_checked_out_submodules(git, top, {top}), *_of_stored_submodules(git, common[:-1]))
    keys = {key for key, _ in theirs}
    # What a conditional include holds can come to apply in the middle of a command.
    unsafe = (
        "core.worktree" if is_redirected else next((it for it in keys if it.startswith("includeif.")), "")
    )
    if unsafe and subcommand != "config":
        sys.exit(f"git was not run on the host, as the repository sets {unsafe!r}. {_HOW_TO_ALLOW}")

    overrides = _overrides(theirs, own)
    environment = with_settings(os.environ, (*ALWAYS, *overrides))
    if fixed := [key for key in keys if re.fullmatch(_FIRST_VALUE_WINS, key)]:
        environment["GIT_ALLOW_PROTOCOL"] = ""  # they cannot be overridden, so no remote is reached
    if ignored := sorted(keys & {*fixed, *dict(overrides)}):
        print(f"On the host, git ignores the repository's {ascii(ignored)[:300]}.", file=sys.stderr)
        if subcommand == "diff":
            arguments.insert(position + 1, "--no-ext-diff")
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    os.execve(git, ["git", *arguments], environment)


def _overrides(theirs: Sequence[Setting], own: Sequence[Setting]) -> list[Setting]:
    overrides, defaults = {}, dict(own)
    for key, value in theirs:
        found = (it for pattern, it in _REPLACEMENTS.items() if re.fullmatch(pattern, key))
        is_harmless = key.startswith("submodule.") and not value.startswith("!")
        if (replacement := next(found, None)) is not None and not is_harmless:
            overrides[key] = "" if _is_helper(key) else defaults.get(key, replacement)
    # Credential helpers add up, and an empty one drops all before it.
    helpers = [it for it in own if _is_helper(it[0])] if any(map(_is_helper, overrides)) else []
    return [*overrides.items(), *helpers]


def _is_helper(key: str) -> bool:
    return key.startswith("credential.") and key.endswith(".helper")


def _global_options(arguments: Sequence[str]) -> tuple[list[str], int]:
    """Those that choose the repository, and the position of the subcommand."""
    location: list[str] = []
    position = 0
    while position < len(arguments) and (option := arguments[position]).startswith("-"):
        end = position + (2 if option in _TAKES_A_VALUE else 1)
        if option.partition("=")[0] in _LOCATES:
            location += arguments[position:end]
        position = end
    return location, position


def _of_checked_out_submodules(git: str, top: str, seen: set[str]) -> Iterator[Setting]:
    """Even `git status` runs git in each of them."""
    for entry in _output(git, "-C", top, "ls-files", "--stage", "-z").split("\0") if top else ():
        if entry.startswith("160000 "):
            folder = os.path.realpath(Path(top, entry.partition("\t")[2]))
            if folder not in seen and Path(folder, ".git").exists():
                seen.add(folder)
                entries = _config(git, "-C", folder, "config")
                yield from ((key, value) for scope, key, value in entries if scope in ("local", "worktree"))
                yield from _of_checked_out_submodules(git, folder, seen)


def _of_stored_submodules(git: str, git_folder: str) -> Iterator[Setting]:
    for folder, inner, files in os.walk(f"{git_folder}/modules") if git_folder else ():
        if "HEAD" in files and "config" in files:
            inner[:] = {"modules"}.intersection(inner)
            yield from ((key, value) for _, key, value in _config(git, "config", "-f", f"{folder}/config"))


def _config(git: str, *arguments: str) -> Iterator[tuple[str, str, str]]:
    """Each setting's scope, key and value. If they cannot be listed, git is not run."""
    fields = _output(git, *arguments, "--list", "--includes", "--show-scope", "-z", is_needed=True).split(
        "\0"
    )
    for scope, setting in zip(fields[::2], fields[1::2], strict=False):
        key, _, value = setting.partition("\n")
        yield scope, key, value


def _output(git: str, *arguments: str, is_needed: bool = False) -> str:
    environment = with_settings(os.environ, ALWAYS)
    environment.pop("GIT_CONFIG", None)  # which would have `git config` list another file
    done = subprocess.run(
        [git, *arguments], env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if done.returncode and is_needed:
        sys.stderr.buffer.write(done.stderr)
        sys.exit(done.returncode)
    return "" if done.returncode else os.fsdecode(done.stdout)


if __name__ == "__main__":
    main(os.environ["THREADWRIGHT_GIT"], sys.argv[1:])
