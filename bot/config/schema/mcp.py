"""`mcp`: servers that lend the agents their tools."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any, Literal, Self
from urllib.parse import parse_qsl, urlsplit

import orjson
from pydantic import Field, SecretStr, StrictBool, model_validator

from bot.config.schema.base import Name, Positive, Secret, Section, renamed, section
from bot.config.secrets import secrets_in

_PUBLIC_HEADERS = ("accept", "content-type", "user-agent")


class ToolFilter(Section):
    include: tuple[Name, ...] = ()  # empty includes all
    exclude: tuple[Name, ...] = ()

    def keeps(self, tool: str) -> bool:
        def is_among(patterns: tuple[str, ...]) -> bool:
            return any(fnmatchcase(tool.lower(), pattern.lower()) for pattern in patterns)

        return is_among(self.include or ("*",)) and not is_among(self.exclude)


class McpServer(Section):
    enabled: StrictBool = True
    command: Name | None = None
    args: tuple[str, ...] = ()
    env: dict[str, SecretStr] = Field(default_factory=dict)
    cwd: Name | None = None
    url: Secret = None
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    transport: Literal["stdio", "streamable-http", "sse"] | None = None
    connection_timeout_ms: Positive = 30_000
    request_timeout_ms: Positive = 60_000
    tool_filter: ToolFilter = section()

    @classmethod
    def respell(cls, written: dict[str, Any]) -> dict[str, Any]:
        if written.get("enabled") is False or written.get("disabled"):
            return {"enabled": False}  # so that its variables need not be set
        written = renamed(written, {"workingDirectory": "cwd", "type": "transport"})
        if written.get("transport") == "http":
            written["transport"] = "streamable-http"
        if isinstance(env := written.get("env"), dict):
            written["env"] = {
                name: orjson.dumps(value).decode() if isinstance(value, int | float) else value
                for name, value in env.items()
            }
        return written

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if not self.enabled:
            return self
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either a command or a url")
        if self.transport and (self.transport == "stdio") != bool(self.command):
            raise ValueError("has the wrong transport: a command takes stdio, a url streamable-http or sse")
        if self.url and not re.match(r"https?://[^/\s]", self.url.get_secret_value()):
            raise ValueError("needs a url that starts with https:// or http://")
        return self

    def secrets(self) -> Iterator[str]:
        """Beyond those that their names give away."""
        for name, value in self.headers.items():
            if name.lower() not in _PUBLIC_HEADERS:
                yield from secrets_in(value.get_secret_value(), "token")
        if self.url:
            yield from secrets_in(dict(parse_qsl(self.url.get_secret_value().partition("?")[2])))

    @property
    def uses_sse(self) -> bool:
        if self.transport or not self.url:
            return self.transport == "sse"
        return urlsplit(self.url.get_secret_value()).path.rstrip("/").endswith("/sse")


def prefix_of(server: str) -> str:
    """How its tools' names start. Some providers want a letter first, and `__` must mark the end."""
    plain = re.sub(r"_+", "_", re.sub(r"[^A-Za-z0-9_-]", "-", server.strip()))
    return (plain if plain[:1].isalpha() else f"mcp-{plain}")[:30].rstrip("_") + "__"


class Mcp(Section):
    servers: dict[str, McpServer] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _have_distinct_prefixes(self) -> Self:
        seen: dict[str, str] = {}
        for name in self.servers:
            if (other := seen.setdefault(prefix_of(name).lower(), name)) != name:
                raise ValueError(f"would give the tools of {other} and {name} the same names; rename one")
        return self

    @property
    def enabled_servers(self) -> dict[str, McpServer]:
        return {name: server for name, server in sorted(self.servers.items()) if server.enabled}
