"""The variables that a service is given, and those that it would miss."""

import os
import re
import sys
from collections.abc import Mapping

from bot.config.accounts import NO_PROXY_VARIABLES, PROXY_VARIABLES
from bot.config.config import Config
from bot.config.model_names import provider_of
from bot.config.providers import RESERVED
from bot.config.syntax import read_text
from bot.config.variables import read_dotenv
from bot.config.web_search import BRAVE_KEY, SEARXNG_URL
from bot.core.errors import UserError
from bot.host.environment import passed_on

_SET_BY_THE_MANAGER = {"HOME", "USER", "LOGNAME", "SHELL"}
_VARIABLE = re.compile(r"""(?:\$\{|["']\$?)(\w+)(?=[}"'])""")  # ${NAME}, "$NAME", or a SecretRef's "NAME"
_UNWRITABLE = re.compile("[\0-\x1f\x7f\ud800-\udfff]")


def environment_for(config: Config) -> dict[str, str]:
    """No secret, since the manager shows these to whoever asks. The shell's PATH finds git and the agents."""
    folders = filter(os.path.isabs, [*os.get_exec_path(), *os.defpath.split(os.pathsep)])
    environment = {
        "PATH": os.pathsep.join(dict.fromkeys(folders)),
        **passed_on(("LANG", "LC_ALL", "TZ", *NO_PROXY_VARIABLES)),
        **{name: url for name, url in passed_on(PROXY_VARIABLES).items() if "@" not in url},
        "THREADWRIGHT_STATE_DIR": str(config.state_dir),
    }
    if config.path.exists():  # one that is named has to
        environment["THREADWRIGHT_CONFIG"] = str(config.path)
    for value in filter(_UNWRITABLE.search, (sys.executable, *environment.values())):
        raise UserError(f"A service cannot use {value!r}: it has a control character, or is not UTF-8.")
    return environment


def only_in_the_shell(config: Config, given: Mapping[str, str]) -> list[str]:
    """The variables that the config takes from this shell, and for which `.env` has no value or another."""
    read = {"DISCORD_BOT_TOKEN", BRAVE_KEY, SEARXNG_URL, *PROXY_VARIABLES}
    in_use = {provider_of(ref) for ref in config.known_models}
    for provider in config.providers.values():
        if provider.id in (*RESERVED, *in_use):
            read.update([provider.key_variable], dict(provider.cloud.variables if provider.cloud else ()))
    for file, stamp in config.sources.stamps.items():
        if stamp and (file == config.path or file.suffix in (".json", ".json5")):
            read.update(_VARIABLE.findall(read_text(file)))
    missed = read - _SET_BY_THE_MANAGER - given.keys()
    kept = read_dotenv(config.path.with_name(".env"))
    return sorted(
        name for name, value in os.environ.items() if name in missed and value not in ("", kept.get(name))
    )
