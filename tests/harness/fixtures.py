"""The harness as a pytest plugin: `pytest_plugins = ["tests.harness.fixtures"]`."""

import gc
import math
import os
import signal

import pytest

from bot.channels import cards
from tests.harness import (
    NeverHappened,
    World,
    loopback_discord,
    open_scene,
    open_world,
    postgres,
    scripted_model,
)
from tests.harness.logs import captured_log


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="keep every store on PostgreSQL, with workers")


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and so would every process that a test sends it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if config.getoption("postgres"):
        os.environ[postgres.CHOSEN] = "1"


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        has_own_stage = any(map(item.get_closest_marker, ("proof", "real_model", "real_programs")))
        if "world" in item.fixturenames and not has_own_stage:
            item.add_marker("real_process")


def pytest_collection_finish():
    gc.freeze()  # the collector would otherwise walk every module and test again and again


def pytest_runtest_setup(item):
    if item.get_closest_marker("only_postgres") and not postgres.is_chosen():
        pytest.skip("needs --postgres")
    if item.get_closest_marker("only_sqlite") and postgres.is_chosen():
        pytest.skip("is about the SQLite file")


@pytest.fixture(autouse=True)
def _no_cards_unasked(monkeypatch):
    """In this process, or a slow machine would add a post to any test. `progress.hurry` brings them back."""
    monkeypatch.setattr(cards, "FIRST_PAUSE", math.inf)


@pytest.fixture
async def world():
    """Discord, the model and a bot that the test starts. Sending an invalid history fails the test."""
    async with open_world() as world:
        yield world
        assert not world.model.rejected, "The bot sent a history that a provider would refuse"


@pytest.fixture
async def scene():
    """The same with the bot in this process, for all that needs no signal, exit code or crash."""
    async with open_scene() as scene:
        yield scene
        assert not scene.model.rejected, "The bot sent a history that a provider would refuse"


@pytest.fixture
async def discord_server():
    async with loopback_discord() as discord:
        yield discord


@pytest.fixture
async def model_server():
    async with scripted_model() as model:
        yield model


@pytest.fixture
def logged():
    with captured_log() as lines:
        yield lines


@pytest.fixture(scope="session")
def real_model():
    # Imported here because its dependency group is optional.
    from tests.harness.real_model import RealModel, cached_gguf

    return RealModel(cached_gguf())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Show what happened in the world under any failure, not only under a wait that ran out."""
    report = yield
    fixtures = getattr(item, "funcargs", None) or {}
    world = fixtures.get("world") or fixtures.get("scene")
    unexplained = call.when == "call" and call.excinfo and not call.excinfo.errisinstance(NeverHappened)
    if unexplained and isinstance(world, World):
        report.sections.append(("The world", world.report()))
    return report
