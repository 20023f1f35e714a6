"""Which addresses a model may reach. What counts is the address being connected to, never a name."""

import os
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

from bot.core.errors import Refused, UserError

UNKNOWN_HOST = "That host name could not be looked up."

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Not every Python that we run on knows these to be special. The last serves Azure's virtual machines.
_SPECIAL = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "3fff::/20", "168.63.129.16/32")))


class NotPublic(OSError):
    """An OSError, so that a name's other addresses are still tried."""


def is_public(written: str) -> bool:
    """False, too, for whatever is not an address in its usual spelling."""
    try:
        address = ip_address(written)
    except ValueError:
        return False
    if isinstance(address, IPv6Address):
        if inner := _carried_by(address):
            return is_public(str(inner))
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in it for it in _SPECIAL)


def public_socket(address_info: tuple[Any, ...]) -> socket.socket:
    """A socket factory for aiohttp, which calls it for every connection, with or without a name lookup."""
    family, kind, protocol, _, (host, *_) = address_info
    if not is_public(host):
        raise NotPublic("not a public address")
    return socket.socket(family, kind, protocol)


def unreachable(fault: OSError, setting: str) -> UserError:
    """Why no connection was made. `setting` is the one that would allow private addresses."""
    if isinstance(fault, NotPublic):
        return Refused(
            "That leads to a loopback, private or link-local address. "
            f"Only an admin can allow those, with {setting}."
        )
    if isinstance(fault, socket.gaierror):
        return UserError(UNKNOWN_HOST)
    why = os.strerror(fault.errno) if fault.errno else "no address answered"
    return UserError(f"Could not connect: {why}.")


def _carried_by(address: IPv6Address) -> IPv4Address | None:
    return IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
