import pytest

from bot.core.media import split_media

FORMS = [
    *("MEDIA:{}", "MEDIA: {}.", "**MEDIA:{}**", "**MEDIA:** {}", "**MEDIA**: `{}`", "__MEDIA:{}__"),
    *("`MEDIA:{}`.", '"MEDIA:{}"', "MEDIA: “{}”", "- MEDIA: {}", "2. **MEDIA:{}**", "MEDIA:<{}>"),
    *("MEDIA:[the chart]({})", "MEDIA: ![chart](<{}>)", "[MEDIA:{}]", "[MEDIA:{0}]({0})", "![a](MEDIA:{})"),
    "MEDIA:{}\r",
]


@pytest.mark.parametrize("path", ["chart.png", "out/my chart (1).png", "./a_b.tar.gz", "图表.png"])
def test_a_line_counts_however_it_is_decorated(path):
    for form in FORMS:
        assert split_media(f"Before\n{form.format(path)}\nAfter") == ("Before\nAfter", [path]), form


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("MEDIA:__init__.py", "__init__.py"),
        ("**MEDIA:Makefile**", "Makefile"),
        ("MEDIA:read me", "read me"),
        ("MEDIA: `read me`", "read me"),
        ("- MEDIA: all.7z", "all.7z"),
        ("MEDIA:[chart](my%20chart.png)", "my chart.png"),
        ("MEDIA:file:///tmp/chart.png", "/tmp/chart.png"),
    ],
)
def test_other_paths(line, path):
    assert split_media(line) == ("", [path])


@pytest.mark.parametrize(
    "text",
    [
        "MEDIA:",
        "MEDIA: lines attach files.",
        "MEDIA:<path> attaches a file.",
        "`MEDIA:<path>`",
        "- `MEDIA:chart.png` attaches chart.png",
        "**MEDIA:** television",
        "**MEDIA:** coverage rose by 3.5",
        "title: Trip\nmedia: cover.jpg\nyear: 3",
        "- Media: logo.png\n- Docs: a.md",
        "media: see the attached chart.png",
        "Write MEDIA:chart.png",
        "> MEDIA:chart.png",
        "```\n**MEDIA:chart.png**\n```",
    ],
)
def test_prose_stays(text):
    assert split_media(text) == (text, [])
