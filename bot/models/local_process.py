"""The program that holds llama.cpp, apart from the bot so that its crashes and its memory stay its own.

It reads one JSON line, answers with one, and serves until its stdin closes, as it does however the bot ends.
"""

import json
import os
import signal
import sys
import threading
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from bot.models.local import Unavailable, fetch

_HOST = "127.0.0.1"


def main() -> None:
    order = json.loads(input())
    _end_with_the_bot()
    try:
        path = fetch(order["ref"])
    except Unavailable as error:
        _report(problem=error.problem, advice=error.advice)
        return
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())  # the terminal was only for the progress bar
    server = _serve(path, order["key"], order["window"])
    _report(url=server.listening_address, window=_real_window(server.listening_address, order["key"]))
    threading.Event().wait()


def _end_with_the_bot() -> None:
    """Leaves a small process on watch. A thread would not do: llama.cpp holds the GIL while it loads."""
    server = os.getpid()  # which leads a process group of its own
    if os.fork() == 0:
        os.close(sys.stdout.fileno())  # the bot learns of the server's end when this pipe closes
        os.read(sys.stdin.fileno(), 1)
        os.killpg(server, signal.SIGKILL)


def _report(**facts: object) -> None:
    os.write(sys.stdout.fileno(), f"\n{json.dumps(facts)}\n".encode())  # llama.cpp may be in mid-line


def _serve(path: Path, key: str, window: int) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.hostnames, params.port, params.api_keys = [_HOST], 0, [key]
    params.ui = params.endpoint_slots = False
    params.verbosity = 1  # errors
    params.n_ctx, params.n_parallel = window, 1
    # The prompts of waiting sessions are kept, but not in the 8 GiB that llama.cpp would take for them.
    params.cache_ram_mib, params.n_ctx_checkpoints = 512, 4
    # Its threads spin while they wait for each other, which is ruinous unless each has a core to itself.
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = max(1, (os.cpu_count() or 1) // 2)
    return xllamacpp.Server(params)


def _real_window(url: str, key: str) -> int:
    """llama.cpp gives no more than the model was trained for."""
    connection = HTTPConnection(url.removeprefix("http://"))
    connection.request("GET", "/props", headers={"Authorization": f"Bearer {key}"})
    with connection.getresponse() as response:
        return int(json.load(response)["default_generation_settings"]["n_ctx"])


if __name__ == "__main__":
    main()
