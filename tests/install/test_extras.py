"""The command that is given for a missing extra, for each way of installing."""

import json
import sys
from importlib.metadata import Distribution

import pytest

from storage import extras

CHECKOUT = {"url": "file:///clone", "dir_info": {"editable": True}}
WHEEL = {"url": "file:///gone.whl", "archive_info": {}}
GIT = {"url": "file:///clone", "vcs_info": {"vcs": "git"}}
METADATA = """Name: threadwright
Requires-Dist: rich==1
Requires-Dist: apprise==2; extra == 'notify'
Requires-Dist: psycopg[pool]==3; extra == 'postgres'
"""


@pytest.mark.parametrize(
    ("installer", "origin", "command"),
    [
        ("uv", CHECKOUT, "uv sync --inexact --extra postgres"),
        ("uv", GIT, "uv pip install --python '/my venv/python' 'psycopg[pool]==3'"),
        ("pip\n", WHEEL, "'/my venv/python' -m pip install 'psycopg[pool]==3'"),
        ("pip\n", CHECKOUT, "'/my venv/python' -m pip install 'psycopg[pool]==3'"),
    ],
)
def test_the_hint_fits_the_installation(installer, origin, command, tmp_path, monkeypatch):
    files = {"METADATA": METADATA, "INSTALLER": installer, "direct_url.json": json.dumps(origin)}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(extras, "_ours", lambda: Distribution.at(tmp_path))
    monkeypatch.setattr(sys, "executable", "/my venv/python")
    monkeypatch.delenv("UV", raising=False)
    assert extras.how_to_install("postgres") == f"install it with `{command}`"
