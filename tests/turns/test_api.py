import asyncio
import json
import socket
import stat

import aiohttp
import psutil
import pytest

from bot.cli.agent import remote as client
from bot.gateway import turn_routes
from bot.gateway.address import FILE_NAME, HOST, look_up
from storage.database import exclusively
from tests.turns.scripts import texts


async def status_of(address, path, token, body=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with aiohttp.request(
        "POST", f"http://{HOST}:{address.port}{path}", headers=headers, json=body
    ) as it:
        return it.status


async def test_only_the_token_of_this_start_is_let_in(scene, remote):
    earlier = look_up(scene.bot.state_dir)
    await remote.start()
    address, turn = look_up(scene.bot.state_dir), {"run_id": "r", "message": "Hi"}
    for path in ("/v1/agent", "/v1/chat.abort?runId=r"):
        for token in (None, "wrong", earlier.token):
            assert await status_of(address, path, token, turn) == 401
    assert await status_of(address, "/v1/agent", address.token, {"message": 5}) == 400
    assert not scene.model.requests


async def test_it_listens_on_loopback_and_its_file_is_private_and_goes_with_it(scene, remote):
    path, port = scene.bot.state_dir / FILE_NAME, look_up(scene.bot.state_dir).port
    listening = [it.laddr for it in psutil.Process().net_connections() if it.status == psutil.CONN_LISTEN]
    assert [ip for ip, its_port in listening if its_port == port] == ["127.0.0.1"]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    await scene.bot.stop()
    assert not path.exists()


def test_the_file_of_a_dead_gateway_leads_nowhere(tmp_path):
    (tmp_path / FILE_NAME).write_text(json.dumps({"port": 1, "token": "stale"}))
    assert look_up(tmp_path) is None


async def test_a_taken_port_is_given_up_for_another(remote, logged):
    with socket.create_server((HOST, 0)) as taken:
        port = taken.getsockname()[1]
        await remote.start({"gateway": {"port": port}})
        assert texts(await remote("Hi")) == ["OK."]
    assert any(f"Port {port} cannot be used" in line for line in logged)


async def test_a_gateway_that_lives_but_gets_nowhere_is_not_waited_for_for_ever(scene, remote, monkeypatch):
    monkeypatch.setattr(turn_routes, "HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(client, "OVERTIME_SECONDS", 0.05)
    with exclusively(scene.bot.store), pytest.raises(client.NoAnswer):
        await asyncio.wait_for(remote("Hi"), 20)
