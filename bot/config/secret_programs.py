"""Runs the program of an `exec` secret provider, within limits on its time and its output."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

from bot.config.variables import Unresolved

MAX_OUTPUT_BYTES = 1024 * 1024


def output_of(command: Sequence[str], request: bytes, environ: Mapping[str, str], seconds: float) -> bytes:
    """Its stderr is dropped, as it may quote the secret."""
    program, deadline = command[0], time.monotonic() + seconds
    try:
        process = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environ,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise Unresolved(f"cannot run {program} ({getattr(error, 'strerror', error)})") from None
    with process:
        assert process.stdin
        assert process.stdout
        try:
            os.set_blocking(process.stdin.fileno(), False)
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.write(request)
            output = _read(process.stdout, deadline)
            if len(output) > MAX_OUTPUT_BYTES:
                raise Unresolved(f"got more than {MAX_OUTPUT_BYTES // 1024**2} MiB from {program}")
            code = process.wait(deadline - time.monotonic())
        except (TimeoutError, subprocess.TimeoutExpired):
            raise Unresolved(f"got no answer from {program} in {seconds:g} s; see timeoutMs") from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
    if code:
        raise Unresolved(f"ran {program}, which failed with the exit code {code}")
    return output


def _read(stream: IO[bytes], deadline: float) -> bytes:
    output = b""
    with selectors.DefaultSelector() as selector:
        selector.register(stream, selectors.EVENT_READ)
        while len(output) <= MAX_OUTPUT_BYTES:
            if not selector.select(deadline - time.monotonic()):
                raise TimeoutError
            if not (piece := stream.read(65536)):
                break
            output += piece
    return output
