"""Calls a running gateway. It needs only the standard library, so a script waits for no imports."""

import json
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any

from bot.core.errors import UserError, WrongUsage
from bot.gateway.address import HOST, Address


class Silent(Exception):
    """The gateway is there, but has said nothing for the time allowed."""


class Gone(Exception):
    """The connection was refused or cut."""


def call(address: Address, path: str, body: object, patience: float) -> Iterator[dict[str, Any]]:
    """Yields each line of the answer, and raises a refusal as the gateway had raised it."""
    headers = {"Authorization": f"Bearer {address.token}", "Content-Type": "application/json"}
    try:
        with closing(HTTPConnection(HOST, address.port, timeout=patience)) as connection:
            connection.request("POST", path, json.dumps(body, ensure_ascii=False).encode(), headers)
            response = connection.getresponse()
            if response.status != 200:
                raise UserError(f"The gateway refused: {response.read().decode(errors='replace').strip()}")
            for line in map(json.loads, response):
                if "refusal" in line:
                    raise (WrongUsage if line["wrongUsage"] else UserError)(line["refusal"])
                yield line
    except TimeoutError:
        raise Silent from None
    except (OSError, HTTPException, json.JSONDecodeError):
        raise Gone from None
