import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.tools.shell.allowlist import listed_call, words_of


@pytest.fixture
def listed(tmp_path):
    for name in ("bin/tool", "bin/other", "work/tool"):
        (program := tmp_path / name).parent.mkdir(exist_ok=True)
        program.touch(0o755)
    (tmp_path / "bin/planted").symlink_to(tmp_path / "work/tool")
    (tmp_path / "work/link").symlink_to(tmp_path / "bin/tool")
    (tmp_path / "alias").symlink_to(tmp_path / "bin")

    def match(command, entry="@/bin/tool"):
        command, entry = (it.replace("@", str(tmp_path)) for it in (command, entry))
        return listed_call(command, [entry], search_path=f".:{tmp_path}/bin", writable=[tmp_path / "work"])

    return match


@pytest.mark.parametrize("entry", ["@/bin/tool", "@/bin/t*", "@/alias/tool", "tool"])
def test_a_plain_call_matches_and_gets_its_absolute_path(listed, tmp_path, entry):
    assert listed("tool HEAD~1 'a; $b' \"c d\"\n", entry) == [
        f"{tmp_path}/bin/tool",
        "HEAD~1",
        "a; $b",
        "c d",
    ]


@pytest.mark.parametrize(
    "command",
    [
        *(
            f"tool {it}"
            for it in ("; a", "&& a", "| a", "\na", "> a", "< a", "$(a)", "`a`", '"$a"', "*", "'")
        ),
        *("other", "A=1 tool", "./tool", "@/work/link", "@/work/../bin/tool", "''", ""),
    ],
)
def test_anything_else_does_not(listed, command):
    assert listed(command) is None


@pytest.mark.parametrize(("command", "entry"), [("@/work/tool", "@/*/tool"), ("planted", "@/bin/*")])
def test_a_program_that_a_run_could_write_never_matches(listed, command, entry):
    assert listed(command, entry) is None


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text(st.characters(exclude_characters="\0")), min_size=1, max_size=4))
def test_quoted_words_stay_as_they_are(words):
    assert words_of(shlex.join(words)) == words


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from([*"ab '\"\\$`;&|<>()*?~#{},=:\n\t", "'a b'", '"a;"', "''"]), max_size=6))
def test_what_is_taken_for_plain_words_means_the_same_to_a_shell(pieces):
    command = r"printf '%s\0' start " + "".join(pieces)
    if words := words_of(command):
        printed = subprocess.run(
            ["/bin/sh", "-c", command], capture_output=True, text=True, check=True
        ).stdout
        assert printed.split("\0")[:-1] == words[2:]
