"""What is fuzzed, and how a fuzzer's bytes become its text."""

import gc
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from zlib import crc32

from bot.core.errors import UserError

LITERAL, REPEAT = range(208, 232), 255
LONGEST_CHECKED = 500  # the fuzzer drifts towards long texts, which find no more and cost far more
STRETCH_ONE_IN = 100
NOTICEABLE_SECONDS = 0.03
WORST_GROWTH = 40  # for ten times the text: linear work takes 10 times as long, and quadratic work 100

# What trips up code that thinks in ASCII: digits, spaces, case, width, marks and joiners of other kinds.
ODD = (*"\n\n  ٣²İßﬁé東😀🇫\u0301\u200d\u200b\u202e\u00a0\u2028\x85\ufe0f", "\r\n")


@dataclass(frozen=True)
class Target:
    parse: Callable[[str], object]
    check: Callable[[str], None]  # asserts the properties, for a text that `parse` does not refuse
    words: Sequence[str]  # coverage cannot see into a regular expression, so it cannot find these itself
    longest: int = 20_000

    def try_on(self, data):
        pieces = self.pieces_of(data)
        text = "".join(pieces)[:LONGEST_CHECKED]
        try:
            self.check_text(text)
            if pieces and (chance := crc32(data)) % STRETCH_ONE_IN == 0:
                self._check_growth(pieces, chance // STRETCH_ONE_IN)
        except Exception:
            print(f"The text: {text!r}", flush=True)
            raise

    def check_text(self, text):
        try:
            self.parse(text)
        except UserError:
            return
        self.check(text)

    def pieces_of(self, data):
        """Most bytes stand for a word. LITERAL and REPEAT take the next byte, as a character or a count."""
        pieces, rest = [], iter(data)
        for byte in rest:
            if byte == REPEAT and pieces:
                pieces.append(pieces[-1][:10] * (next(rest, 0) % 64))
            elif byte in LITERAL:
                pieces.append(chr(next(rest, 0) % 128))
            else:
                words = self.words if byte < LITERAL.start else ODD
                pieces.append(words[byte % len(words)])
        return pieces

    def _check_growth(self, pieces, chance):
        """A short text is never slow, so some pieces of it are repeated until it is long."""
        start = chance // 4 % len(pieces)
        stop = start + 1 + chance % 4
        before, run, after = map("".join, (pieces[:start], pieces[start:stop], pieces[stop:]))
        times = self.longest // 10 // max(len(run), 1) + 1
        short, long = (before + run * count + after for count in (times, 10 * times))
        assert not all(self._grows_too_fast(short, long) for _ in range(3)), (
            f"Slow: {before!r} + {run!r} * {10 * times} + {after!r}"
        )

    def _grows_too_fast(self, short, long):
        seconds = self._cpu_seconds(long)
        return seconds > NOTICEABLE_SECONDS and seconds > WORST_GROWTH * self._cpu_seconds(short)

    def _cpu_seconds(self, text):
        gc.disable()
        began = time.process_time()
        with suppress(UserError):
            self.parse(text)
        gc.enable()
        return time.process_time() - began
