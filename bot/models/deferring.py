"""Keeps an SDK from loading the thousands of type definitions that only the type checker needs."""

import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any


def defer(*packages: str) -> None:
    """Each package's `__init__` runs when one of its names is first wanted, not when a submodule is.

    For `openai.types`, that saves four fifths of the SDK's import time and 11 MiB.
    """
    for name in packages:
        if name not in sys.modules:
            _defer(name)


def _defer(name: str) -> None:
    parent = find_spec(name.rpartition(".")[0])  # which imports nothing, as the parent is a root or deferred
    spec = parent and PathFinder.find_spec(name, parent.submodule_search_locations)
    assert spec
    package = sys.modules[name] = module_from_spec(spec)
    if outer := sys.modules.get(name.rpartition(".")[0]):
        vars(outer)[name.rpartition(".")[2]] = package

    def load(attribute: str) -> Any:
        assert spec.loader
        del vars(package)["__getattr__"]
        spec.loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = load
