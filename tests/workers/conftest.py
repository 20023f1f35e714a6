from contextlib import closing

import pytest

from tests.harness.postgres import Server, shared_server
from tests.workers.fleet import PASSWORD, Fleet


def _with_readable_logs(fleet):
    yield fleet
    for member in fleet.members:
        assert "Traceback" not in member.log, member.log
        assert PASSWORD not in member.log


@pytest.fixture
def fleet(world):
    yield from _with_readable_logs(Fleet(world, shared_server()))


@pytest.fixture
def fragile_fleet(world):
    """On a server of its own, which the test may crash."""
    with closing(Server(durable=True)) as server:
        yield from _with_readable_logs(Fleet(world, server))
