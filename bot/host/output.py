"""What a program prints, in bounded memory."""

import re
import threading

# A word that the cut has parted goes too: half a secret would not be recognised.
_LAST_WORD = re.compile(rb"""(?<=[\s"',])[^\s"',]{0,256}\Z""")
_FIRST_WORD = re.compile(rb"""\A[^\s"',]{0,256}(?=[\s"',])""")


class Output:
    """Keeps the start and the end of what has not been taken yet. One thread writes, and another takes."""

    def __init__(self, most_bytes: int) -> None:
        self._head_bytes = most_bytes // 4  # the end says more: errors and summaries come last
        self._most_bytes = most_bytes
        self._kept = bytearray()
        self._left_out = 0
        self._lock = threading.Lock()

    def write(self, piece: bytes) -> None:
        with self._lock:
            self._kept += piece
            if (excess := len(self._kept) - self._most_bytes) > 0:
                del self._kept[self._head_bytes : self._head_bytes + excess]
                self._left_out += excess

    def take(self) -> str:
        with self._lock:
            kept, left_out = self._kept, self._left_out
            self._kept, self._left_out = bytearray(), 0
        if left_out:
            head = _LAST_WORD.sub(b"", kept[: self._head_bytes])
            tail = _FIRST_WORD.sub(b"", kept[self._head_bytes :])
            left_out += len(kept) - len(head) - len(tail)
            kept[:] = head + f"\n[{left_out:,} bytes left out]\n".encode() + tail
        return kept.decode(errors="replace")
