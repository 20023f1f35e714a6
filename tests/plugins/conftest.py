import sys
from types import ModuleType

import pytest


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes an object the entry point `house` of a package that only this test can see."""
    (record := tmp_path / "site" / "house-1.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: house\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[threadwright.plugins]\nhouse = house:plugin\n")
    monkeypatch.syspath_prepend(record.parent)
    monkeypatch.setitem(sys.modules, "house", module := ModuleType("house"))
    return lambda plugin: setattr(module, "plugin", plugin)
