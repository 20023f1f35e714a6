"""A package whose `__init__` is put off."""

import sys
from concurrent.futures import ThreadPoolExecutor, wait
from threading import Event
from types import SimpleNamespace

from bot.models.deferring import defer

SLOW_INIT = """
import sys, gates
assert not hasattr(sys.modules[__name__], "name")
gates.begun.set()
gates.go_on.wait()
name = "loaded"
"""


def test_a_second_thread_waits_for_a_package_that_is_being_loaded(tmp_path, monkeypatch):
    """Two MCP servers make their HTTP clients so."""
    (tmp_path / "put_off").mkdir()
    (tmp_path / "put_off" / "__init__.py").write_text(SLOW_INIT)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "gates", gates := SimpleNamespace(begun=Event(), go_on=Event()))
    defer("put_off")
    package = sys.modules.pop("put_off")  # so that the patch takes it out again
    monkeypatch.setitem(sys.modules, "put_off", package)

    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(getattr, package, "name")
        first.add_done_callback(lambda _: gates.begun.set())
        gates.begun.wait()
        second = threads.submit(getattr, package, "name")
        wait([second], timeout=0.05)  # its chance to fail
        gates.go_on.set()

    assert (first.result(), second.result()) == ("loaded", "loaded")
    assert not hasattr(package, "other")
