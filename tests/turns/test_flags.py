import io
import sys

import pytest

from bot.commands.catalogue import COMMANDS
from bot.core.errors import WrongUsage
from bot.core.sizes import LARGEST_MESSAGE
from tests.turns.scripts import request_of

CLEAN = "Résumé of the café\n\n  second line"


@pytest.fixture
def read(tmp_path):
    def read(data):
        (path := tmp_path / "my tâche 1.md").write_bytes(data)
        return request_of("--agent", "main", "--message-file", path)["message"]

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("ending", ["", "\n"])
def test_a_message_file_reads_the_same_however_it_was_saved(read, encoding, newline, ending):
    assert read((CLEAN + ending).replace("\n", newline).encode(encoding)) == CLEAN


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "mac-roman"])
def test_another_encoding_is_named_as_the_cause(read, encoding):
    with pytest.raises(WrongUsage, match=r"tâche 1\.md is in another encoding.*UTF-8"):
        read(CLEAN.encode(encoding))


def test_a_message_may_have_4_mib_and_no_more(read):
    assert len(read(b"x" * LARGEST_MESSAGE)) == LARGEST_MESSAGE
    with pytest.raises(WrongUsage, match="4 MiB"):
        read(b"x" * (LARGEST_MESSAGE + 1))


def test_a_file_with_only_a_bom_and_blank_lines_is_empty(read):
    with pytest.raises(WrongUsage, match="empty"):
        read(b"\xef\xbb\xbf \r\n")


def test_a_dash_reads_stdin(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode("utf-8-sig"))))
    assert request_of("--agent", "main", "--message-file", "-")["message"] == CLEAN


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ([], "--message"),
        (["-m", "Hi", "--message-file", "x"], "not allowed"),
        (["--message-file", "no such file"], "Cannot read no such file"),
        (["-m", " "], "empty"),
        (["-m", "/compact"], "threadwright sessions compact <key>"),
        (["-m", " /Focus it"], "threadwright chat"),
        (["-m", "/usage 7"], "use threadwright usage"),
        (["-m", "Hi", "--timeout", "-1"], "--timeout"),
        (["-m", "Hi", "--timeout", "nan"], "--timeout"),
        (["-m", "Hi", "--thinking", "hard"], "--thinking"),
        (["-m", "Hi", "--verbose", "loud"], "--verbose"),
        (["-m", "Hi", "--session-key", ""], "blank"),
        (["-m", "Hi", "--output-schema", ""], "--output-schema"),
        (["-m", "Hi", "--local", "--no-fallback"], "not allowed"),
        (["-m", "Hi", "--cwd", ".", "--no-fallback"], "--cwd"),
        (["-m", "Hi", "--cwd", "no such folder"], "not a folder"),
    ],
)
def test_wrong_usage_is_refused_before_anything_is_sent(arguments, named):
    with pytest.raises(WrongUsage, match=named):
        request_of("--agent", "main", *arguments)


def test_a_session_must_be_chosen():
    with pytest.raises(WrongUsage, match="--session-key"):
        request_of("-m", "Hi")


@pytest.mark.parametrize("message", ["/etc/hosts is odd", "/compactly put", "- a list"])
def test_what_only_resembles_a_command_is_a_message(message):
    assert request_of("--agent", "main", "-m", message)["message"] == message


def test_every_chat_command_is_refused():
    for name in COMMANDS:
        with pytest.raises(WrongUsage, match="is a chat command"):
            request_of("--agent", "main", "-m", f"/{name}")
