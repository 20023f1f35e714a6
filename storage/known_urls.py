"""The URLs that a conversation's models have been given, and so have not made up. Only digests are kept."""

from collections.abc import Iterable
from hashlib import blake2b

from storage.tables import KnownUrl
from storage.transaction import Transaction


def add(tx: Transaction, root_key: str, urls: Iterable[str]) -> None:
    for digest in {_digest(root_key, url) for url in urls}:
        if tx.find(KnownUrl, digest):
            tx.update(KnownUrl, digest, seen_at=tx.now)
        else:
            tx.insert(KnownUrl, {"digest": digest, "root_key": root_key, "seen_at": tx.now})


def has(tx: Transaction, root_key: str, url: str) -> bool:
    return tx.find(KnownUrl, _digest(root_key, url)) is not None


def _digest(root_key: str, url: str) -> str:
    return blake2b(f"{root_key} {url}".encode(errors="replace"), digest_size=16).hexdigest()
