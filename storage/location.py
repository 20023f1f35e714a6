"""Where a store is."""

from dataclasses import dataclass, field
from pathlib import Path

FILE_NAME = "store.sqlite3"


@dataclass(frozen=True, slots=True)
class Location:
    state_dir: Path
    url: str = field(default="", repr=False)  # of a PostgreSQL database; without one, the store is `file`
    lease_seconds: float = 10  # there, a process that is silent for so long counts as dead

    @property
    def file(self) -> Path:
        return self.state_dir / FILE_NAME

    @property
    def rescued(self) -> Path:
        """What `file` held when it was taken from under a running bot."""
        return self.state_dir / f"{FILE_NAME}.rescued"

    @property
    def mark(self) -> Path:
        """Is there once the store has been on a server, so that losing the URL starts no empty store."""
        return self.state_dir / "store.on-postgresql"

    @property
    def has_left(self) -> bool:
        return self.mark.exists() and not self.file.exists()
