import pytest

from bot.core.errors import ConfigError


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())

    return write


def test_later_files_and_the_keys_beside_them_win_and_lists_are_joined(load, write):
    write("a.json5", '\ufeff{tools: {deny: ["a"], profile: "minimal"},\r\ngateway: {port: 1}}')
    write("my parts/b.json5", '{tools: {deny: {$include: "é.json5"}, profile: "coding"}, gateway: {port: 2}}')
    write("my parts/é.json5", '["b"]')
    config = load('{$include: ["a.json5", "my parts/b.json5"], gateway: {port: 3}}')
    assert (config.tools.deny, config.tools.profile, config.gateway.port) == (("a", "b"), "coding", 3)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{$include: "config.json5"}', "ends up including itself"),
        ("{\n  tools: }", "part.json5, line 2"),
        ("[]", "must name a file that holds an object"),
        ("{tools: {dney: []}}", "write deny"),
        ("{tools: {}, tools: {}}", "duplicate key"),
    ],
)
def test_a_bad_included_file_names_its_cause(load, write, content, complaint):
    write("part.json5", content)
    with pytest.raises(ConfigError, match=complaint):
        load('{$include: "part.json5"}')


def test_ten_levels_are_the_most(load, write):
    for level in range(11):
        write(str(level), f'{{$include: "{level + 1}"}}' if level < 10 else "{gateway: {port: 7}}")
    assert load('{$include: "1"}').gateway.port == 7
    with pytest.raises(ConfigError, match="limit of 10 levels"):
        load('{$include: "0"}')


def test_a_link_cannot_lead_out_of_the_folder(load, tmp_path, tmp_path_factory):
    (outside := tmp_path_factory.mktemp("outside") / "part").write_text("{}")
    (tmp_path / "link").symlink_to(outside)
    with pytest.raises(ConfigError, match="link is outside"):
        load('{$include: "link"}')


def test_an_agent_cannot_be_given_an_included_file_to_edit(load, write):
    write("work/part", "{}")
    with pytest.raises(ConfigError, match="must not reach"):
        load('{$include: "work/part", agents: {defaults: {workspace: "work"}}}')
