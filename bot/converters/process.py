"""One conversion, in a process that can be capped and killed. `main` is that process's side."""

import io
import json
import resource
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import BinaryIO, Literal

from bot.core.errors import UserError

MOST_MEMORY = 512 * 1024**2
MOST_CPU_SECONDS = 10  # holds even if the bot has died
SOFT_SECONDS = 5  # after which a converter that works page by page hands over what it has

Module = Literal["audio", "documents", "images", "pages", "pdfs"]

_REFUSED = 3  # the exit code after a UserError, whose text is then the output


class Converter:
    """Starts at once and loads its module, whose `convert(data, **options)` returns bytes."""

    def __init__(self, module: Module) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, module],
            cwd=Path(__file__).parents[2],
            env={},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def convert(
        self, what: str, data: bytes | BinaryIO, check: Callable[[], None] = lambda: None, **options: object
    ) -> bytes:
        """Blocks until the process has ended, or `check` raises. `what` names the data in an error."""
        stdin, output = self._process.stdin, None
        assert stdin
        try:
            with suppress(BrokenPipeError):
                stdin.write(json.dumps(options).encode() + b"\n")
                shutil.copyfileobj(io.BytesIO(data) if isinstance(data, bytes) else data, stdin)
            while output is None:
                check()
                with suppress(subprocess.TimeoutExpired):
                    output, _ = self._process.communicate(timeout=0.05)
        finally:
            self.close()
        if code := self._process.returncode:
            failure = f"{what} is damaged, encrypted or too complex to read."
            raise UserError(output.decode() if code == _REFUSED else failure)
        return output

    def kill(self) -> None:
        """Ends a `convert` from another thread."""
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.communicate()


def main(module: str) -> None:
    limits = {resource.RLIMIT_AS: MOST_MEMORY, resource.RLIMIT_CPU: MOST_CPU_SECONDS, resource.RLIMIT_CORE: 0}
    for kind, most in limits.items():
        with suppress(ValueError):  # it is lower already, or macOS refuses it
            resource.setrlimit(kind, (most, most))
    convert = import_module(f"{__package__}.{module}").convert
    options = json.loads(sys.stdin.buffer.readline())
    try:
        sys.stdout.buffer.write(convert(sys.stdin.buffer.read(), **options))
    except UserError as error:
        sys.stdout.buffer.write(str(error).encode())
        sys.exit(_REFUSED)


if __name__ == "__main__":
    main(sys.argv[1])
