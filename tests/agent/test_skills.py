"""Which skills a prompt lists, and how."""

import os

import pytest

from bot.agent import prompts
from bot.config.loading import config_from
from bot.core.routes import Route

GUILD, CHANNEL = "111111111111111111", "444444444444444444"


@pytest.fixture
def install(tmp_path):
    def install(folder, content=b"Words"):
        (file := tmp_path / "workspace/skills" / folder / "SKILL.md").parent.mkdir(
            parents=True, exist_ok=True
        )
        file.write_bytes(content)
        return file

    return install


@pytest.fixture
def listed(tmp_path):
    def listed(settings=None, tools=("read",)):
        config = config_from(settings or {}, state_dir=tmp_path, environ={"ANTHROPIC_API_KEY": "one"})
        setting = prompts.Setting(
            config.default_agent,
            tools,
            Route("discord", "default", CHANNEL, kind="channel", guild=GUILD),
            tmp_path,
        )
        lines = prompts.subagent_prompt(config, setting, "key").shared.splitlines()
        return [line.removeprefix("- ") for line in lines if line.startswith(("- ", "[…"))]

    return listed


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (b"\xef\xbb\xbf---\r\nname: a\r\ndescription: Use when: asked\r\n---\r\nBody", "a: Use when: asked"),
        (b'---\nname: "B"\ndescription: "Say \\"hi\\" # now" # why\n---\n', 'B (folder a): Say "hi" # now'),
        (b"---\ndescription: 'It''s\n  long'\nmetadata:\n  name: no\n---\n", "a: It's long"),
        (b"---\ndescription: >-\n  One\n\n  two\nname: a # short\n---\n", "a: One two"),
        (b"---\ndescription:\n  Below\n---", "a: Below"),
        (b"---\nname: a\n---\n# Title\nFrom the body", "a: From the body"),
        (b"# Title\n\nNo front matter\nname: b", "a: No front matter"),
        (b"", "a"),
    ],
)
def test_front_matter_is_read_as_people_write_it(install, listed, content, line):
    install("a", content)
    assert listed() == [line]


def test_only_readable_files_inside_the_workspace_are_listed_and_edits_show(install, listed, tmp_path):
    assert listed() == []
    good = install("good")
    skills = good.parents[1]
    install("binary", b"\x7fELF\2\1\0")
    install("manual", b"---\ndisable-model-invocation: true\n---")
    (skills / "alias").symlink_to("good")
    (skills / "outside").symlink_to(install("../../elsewhere").parent)
    for folder, make in (
        ("pipe", os.mkfifo),
        ("link", lambda it: it.symlink_to(tmp_path / "elsewhere/SKILL.md")),
    ):
        (file := install(folder)).unlink()
        make(file)
    assert listed() == ["alias: Words", "good: Words"]
    assert listed(tools=("exec",)) == []
    good.write_text("Other words")
    assert listed() == ["alias: Other words", "good: Other words"]
    skills.symlink_to(skills.rename(tmp_path / "moved"))
    assert listed() == []


def test_the_config_narrows_the_list_and_the_list_is_capped(install, listed, monkeypatch):
    for folder in "abcd":
        install(folder, b"")
    agents = {"defaults": {"skills": ["d"]}, "list": [{"id": "main", "skills": ["a", "b", "c"]}]}
    channels = {"discord": {"guilds": {GUILD: {"channels": {CHANNEL: {"skills": ["b", "c", "d"]}}}}}}
    assert listed(
        {"agents": agents, "channels": channels, "skills": {"entries": {"c": {"enabled": False}}}}
    ) == ["b"]
    assert listed({"agents": {"defaults": {"skills": ["d"]}}}) == ["d"]
    assert listed({"agents": {"list": [{"id": "main", "skills": []}]}}) == []
    monkeypatch.setattr(prompts, "SKILLS_CHARACTERS", 8)
    assert listed() == ["a", "b", "[… and 2 more in that folder]"]
