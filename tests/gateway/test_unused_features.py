"""What nobody uses costs nothing."""

import subprocess
import sys

import pytest

from tests.harness import say
from tests.harness.acting import ask

# `-X importtime` names each module that a statement brings into `sys.modules`.
ON_FIRST_USE = {
    *("acp", "bot.runtime.acp"),
    *("mcp", "mcp_types", "bot.tools.mcp.connection"),
    *("playwright", "bot.tools.browser.chromium"),
    *("apprise", "jsonschema_rs", "PIL"),
    "bot.cli.printing",
    *("alembic", "sqlalchemy.dialects.postgresql.base", "anthropic", "botocore", "google.auth"),
}


@pytest.mark.real_programs
async def test_a_gateway_that_has_only_chatted_has_neither_imported_nor_offered_them(world):
    world.bot.env["PYTHONPROFILEIMPORTTIME"] = "1"
    await world.bot.start()
    request = await ask(world, say("Hello"))
    await world.discord.wait_for_post("Hello")

    imported = {line.rpartition("|")[2].strip() for line in world.bot.log.splitlines()}
    assert "discord" in imported
    assert not imported & ON_FIRST_USE
    system = request.system.replace(world.bot.home.name, "").lower()  # the folder's name is random letters
    assert not [word for word in ("acp", "mcp", "coding agent") if word in system]
    assert "runtime" not in request.tools["sessions_spawn"]["parameters"]["properties"]


def test_reading_the_arguments_imports_nothing_that_a_turn_through_the_gateway_can_do_without():
    probe = "import sys, bot.cli.main; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", probe], text=True).split()

    assert not {"asyncio", "dataclasses", "pydantic", "sqlalchemy"} & set(imported)
