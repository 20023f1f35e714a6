import json5
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.config.problems import Problems
from bot.config.syntax import MAX_BYTES, MAX_DEPTH, MAX_SETTINGS, read_object
from bot.core.errors import ConfigError

CLEAN = (
    '{\n"channels": {"discord": {\n"guilds": {"111111111111111111": {"users": ["222222222222222223"]}}}}\n}'
)


@pytest.mark.parametrize(
    "written",
    [
        "\ufeff" + CLEAN,
        "// one\r\n" + CLEAN.replace("\n", " // two\r\n"),
        "// one\r" + CLEAN.replace("\n", "\r"),
        CLEAN.replace('"', "'"),
        CLEAN.replace('"', ""),
        CLEAN.replace("]", ", /* ] */ ]").replace("}", ",}"),
        CLEAN.replace(" ", "\u00a0"),
        CLEAN.replace('"222222222222222223"', hex(222222222222222223)),
    ],
)
def test_ways_of_writing_mean_the_same(load, written):
    assert load(written).channels.discord.guilds["111111111111111111"].users == ("222222222222222223",)


@pytest.mark.parametrize("written", ["", "// nothing yet\n"])
def test_an_empty_file_has_the_defaults(load, written):
    assert load(written).default_agent.id == "main"


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        ("/* a\nb */ {\n  a: 1\n  b: 2\n}", "line 4: unexpected"),
        ("{\n  a: “x”\n}", "line 2: unexpected '“'"),
        ('{\n  a: "x,\n}', "line 2: the line ends too early"),
        ("{a: {", "the file ends too early"),
        ("{} /* open", "the file ends too early"),
        ("{a: 1/**/2}", "line 1: unexpected"),
        ("[]", "must hold one object"),
        ("{tools: {deny: ['a'], deny: []}}", "tools.deny: is a duplicate key"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        (CLEAN.encode("utf-16-le"), "save it as UTF-8"),
        ("{} // café".encode("cp1252"), "save it as UTF-8"),
        pytest.param("{}" + " " * MAX_BYTES, "limit of 1 MiB", id="large"),
        pytest.param("1," * MAX_SETTINGS, "limit of 150,000 characters", id="dense"),
        pytest.param("{a:" * (MAX_DEPTH + 1) + "1" + "}" * (MAX_DEPTH + 1), "limit of 20 levels", id="deep"),
        pytest.param("[" * 100_000, "limit of 20 levels", id="bottomless"),
    ],
)
def test_unreadable_files_name_the_cause(load, written, complaint):
    with pytest.raises(ConfigError, match=r"config\.json5") as caught:
        load(written)
    assert complaint in str(caught.value)


def test_comments_and_indentation_are_free_and_leave_lines_where_they_are(load):
    with pytest.raises(ConfigError, match="line 4: unexpected"):
        load(f"{{ // {'x' * MAX_SETTINGS}\n{' ' * MAX_SETTINGS}/* {'y' * MAX_SETTINGS}\n*/ a: 1\nb: 2}}")


def test_included_files_share_one_limit(load, tmp_path, monkeypatch):
    monkeypatch.setattr("bot.config.includes.MAX_SETTINGS", 100)
    (tmp_path / "a").write_text("{gateway: {port: 1}} // " + "x" * 200)
    assert load("{$include: ['a', 'a', 'a']}").gateway.port == 1
    with pytest.raises(ConfigError, match="makes the config larger"):
        load("{$include: ['a', 'a', 'a', 'a']}")


def test_the_deepest_allowed_file_loads_with_rare_syntax_too(load):
    assert "deep" in load("{deep:" * MAX_DEPTH + "+1" + "}" * MAX_DEPTH).warnings[0]


def test_a_syntax_error_shows_nothing_of_an_unquoted_secret(load):
    with pytest.raises(ConfigError) as caught:
        load("{channels: {discord: {token: Zq9.Zq9Zq9Zq9}}}")
    assert "Z" not in str(caught.value).rpartition("line 1")[2]


TEXT = st.text("ab1 :,/*'\"\\\n]}é", max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, database=None)
@given(
    document=st.dictionaries(TEXT, VALUES, max_size=3),
    quotes=st.sampled_from(json5.QuoteStyle),
    comment=st.sampled_from(["", " // it's a: \"b, }", " /* // ' ,] */"]),
)
def test_reads_back_what_the_json5_library_writes(tmp_path_factory, document, quotes, comment):
    file = tmp_path_factory.getbasetemp() / "written.json5"
    file.write_text(json5.dumps(document, indent=1, quote_style=quotes).replace("\n", comment + "\n"))
    assert read_object(file, Problems(file)) == document
