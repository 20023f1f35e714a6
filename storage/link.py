"""One open connection. All that differs between SQLite and PostgreSQL is behind this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any

from sqlalchemy import Dialect

from storage.errors import StoreError
from storage.topics import Topic

Wake = Callable[[Collection[Topic]], None]


class Link(ABC):
    dialect: Dialect
    faults: type[Exception]  # all that the driver raises
    driver: Any  # the DB-API connection, which begins no transaction by itself

    @abstractmethod
    def begin_reading(self) -> None:
        """A snapshot that holds up no writer. The link is then only good for reading."""

    @abstractmethod
    def begin_writing(self) -> None:
        """Waits until no other process is writing."""

    @abstractmethod
    def commit(self, changed: Collection[Topic] | None) -> None:
        """`changed` is None if no row did."""

    @abstractmethod
    def rollback(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def own(self, owner: str) -> None:
        """Holds the lock in this name until the link is closed."""

    @abstractmethod
    def is_alive(self, owner: str) -> bool: ...

    @abstractmethod
    def watch(self, wake: Wake) -> None:
        """From now on calls `wake`, on any thread, with what other processes may have changed."""

    @abstractmethod
    def tend(self) -> None:
        """To be called several times a second, between transactions, once the link is watched."""

    @abstractmethod
    def may_pass(self, error: BaseException) -> bool:
        """Whether the machine is at fault, as with a full disk, so that the same work may succeed later."""

    def has_landed(self) -> bool:
        """Whether the last commit, which raised, took effect all the same."""
        return False

    def is_sure_to_own(self) -> bool:
        """False if the lock may have passed to another process since the link last heard of it."""
        return True

    def explained(self, error: BaseException) -> StoreError | None:
        """A fault that trying again will not mend, in words for an admin."""
        return None

    def is_sound(self) -> bool:
        """Looks for damage, which may take long."""
        return True
