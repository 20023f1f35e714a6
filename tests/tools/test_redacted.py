"""`[redacted]` is never written in place of a secret."""

import pytest

from bot.core.errors import UserError
from bot.core.redaction import Redactor
from bot.tools.redacted import check_command, check_content
from tests.harness import call, say, together
from tests.harness.acting import ask
from tests.subagents.repositories import edit, run, write

URL = b"db = postgres://shop:%b@db\n"
SECRET, HIDDEN, MENTION = URL % b"Tr4ng3rine77x", URL % b"[redacted]", b'MARK = "[redacted]"\n'


@pytest.mark.parametrize(
    ("old", "new"), [(b"", HIDDEN), (SECRET, HIDDEN), (MENTION + SECRET, HIDDEN), (MENTION, MENTION + HIDDEN)]
)
def test_a_file_gains_no_marker_and_trades_no_secret_for_one(old, new):
    with pytest.raises(UserError, match="Nothing was written"):
        check_content(old, new, Redactor([]))


@pytest.mark.parametrize("new", [MENTION, b"# more\n" + MENTION + SECRET, b"OLD_" + MENTION + SECRET, b""])
def test_a_file_that_holds_the_word_can_be_changed(new):
    assert check_content(MENTION + SECRET, new, Redactor([])) is None


@pytest.mark.parametrize(
    ("command", "runs"),
    [
        ("grep -rnF '[redacted]' . 2>/dev/null | head", True),
        ("cd logs && grep -c 'key -> [redacted]' a.log", True),
        ("echo 'key=[redacted]' > .env", False),
        ("cat > .env <<EOF\nkey=[redacted]\nEOF", False),
        ("cat <<< [redacted] >> .env", False),
        ("grep -q key .env || sed -i 's/x/[redacted]/' .env", False),
        ("curl -H 'Authorization: Bearer [redacted]' localhost", False),
        ("grep '[redacted]", False),
    ],
)
def test_only_a_search_may_name_the_word(command, runs):
    if runs:
        assert check_command(command) is None
    else:
        with pytest.raises(UserError, match="Nothing was run"):
            check_command(command)


async def test_no_tool_writes_it(scene):
    scene.bot.workspace.mkdir(parents=True, exist_ok=True)
    (scene.bot.workspace / "app.ini").write_bytes(SECRET)
    await scene.bot.start()
    calls = (
        write("copy.ini", HIDDEN.decode()),
        edit("app.ini", "db = ", f"old {HIDDEN.decode()}db = "),
        run("echo '[redacted]' > copy.ini"),
        call("exec", {"command": "echo $KEY > copy.ini", "env": {"KEY": "[redacted]"}}),
    )
    request = await ask(scene, together(*calls), say("Done"))
    assert ["stands for a secret" in it for it in request.tool_results] == [True] * 4
    assert not (scene.bot.workspace / "copy.ini").exists()
