"""Text in encodings other than UTF-8, through the file tools."""

import random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bot.core.encodings import SAMPLE_BYTES, decode
from bot.tools.files.contents import BLOCK
from tests.tools.test_files import SECRET, _store, fill, home, state, use  # noqa: F401

# ruff: noqa: F811

GERMAN = "Name;Stadt\r\nMüller;Köln\r\n"


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
@example("\x1b[31mred\x1b(B\x1b$B$3$s\x1b(B")
@example("+ZeVnLIqe- ~{ab~}")
@example("# coding: latin-1\nBMW é")
@example('<?xml version="1.0" encoding="utf-16"?><a/> ')
def test_valid_utf8_is_read_as_utf8(text):
    assert decode(text.encode()) == text


@pytest.mark.parametrize(
    ("encoding", "bom", "text", "word", "other"),
    [
        ("cp1252", "", "Cliente;Endereço\r\nJoão;São Paulo\r\n", "São Paulo", "Belém"),
        ("utf-8", "\ufeff", GERMAN, "Köln", "東京"),
        ("utf-16-le", "\ufeff", GERMAN, "Köln", "😀"),
        ("utf-16-be", "\ufeff", GERMAN, "Köln", "東京"),
        ("cp874", "", "ชื่อ,เมือง\r\nสมชาย,กรุงเทพ\r\n", "กรุงเทพ", "ภูเก็ต"),
        ("utf-32-le", "\ufeff", GERMAN, "Köln", "Düren"),
        ("cp932", "", "名前,住所\r\n山田太郎,東京都\r\n", "東京都", "大阪府"),
        ("gb18030", "", "姓名,城市\r\n张三,北京\r\n", "北京", "上海"),
        ("cp1251", "", "Имя;Город\r\nИван;Москва\r\n", "Москва", "Казань"),
    ],
)
async def test_every_tool_reads_an_encoding_and_keeps_it(use, home, encoding, bom, text, word, other):
    fill(home, {"a": (bom + text).encode(encoding)})
    shown = await use("read", path="a")
    assert shown.startswith(text)
    assert (encoding in shown) == (encoding != "utf-8")
    assert (await use("grep", pattern=word)).endswith(f":{text.splitlines()[-1]}")

    await use("edit", path="a", oldText=word, newText=other)
    assert (home / "a").read_bytes() == (bom + text.replace(word, other)).encode(encoding)
    await use("write", path="a", content=text.replace("\r\n", "\n"))
    assert (home / "a").read_bytes() == (bom + text).encode(encoding)


async def test_a_long_file_in_utf16_is_paged_and_searched_across_blocks(use, home):
    fill(home, {"a": "".join(f"😀 {it}\n" for it in range(1, BLOCK // 2)).encode("utf-16")})
    assert (await use("read", path="a", offset=30_000, limit=2)).startswith("😀 30000\n😀 30001\n[")
    assert await use("grep", pattern="^😀 30000$") == "a:30000:😀 30000"


async def test_a_character_that_the_encoding_cannot_hold_changes_nothing(use, home):
    fill(home, {"a": (data := GERMAN.encode("cp1252"))})
    await use("read", path="a")
    assert "cannot hold '東' (U+6771)" in await use("edit", path="a", oldText="Köln", newText="東京")
    assert "cannot hold '東'" in await use("write", path="a", content="東京")
    assert (home / "a").read_bytes() == data
    await use("write", path="a", content="東京\n", encoding="utf-8")
    assert (home / "a").read_bytes() == "東京\r\n".encode()


async def test_an_edit_keeps_a_character_that_has_two_spellings(use, home):
    fill(home, {"a": (data := b"\xfb\xfc" + "橋さん、こんにちは。".encode("cp932"))})
    await use("edit", path="a", oldText="。", newText="!", encoding="cp932")
    assert (home / "a").read_bytes() == data[:-2] + b"!"


@pytest.mark.parametrize("room", range(5))
def test_utf8_stays_utf8_if_the_sample_ends_in_a_character_or_a_stray_byte_follows_it(room):
    text = "a" * (SAMPLE_BYTES - room) + "😀" * 3
    assert decode(text.encode() + b"\xe9") == text + "\ufffd"


async def test_an_edit_keeps_all_other_bytes_whatever_is_guessed(use, home):
    chance, made = random.Random(1), 0
    for _ in range(40):
        before, after = (bytes(chance.choices(range(128, 254), k=chance.randrange(12))) for _ in range(2))
        fill(home, {"a": before + b"   old   " + after})
        made += (is_made := "Made 1" in await use("edit", path="a", oldText="old", newText="newer"))
        assert (home / "a").read_bytes() == before + (b"   newer   " if is_made else b"   old   ") + after
    assert made > 30


@pytest.mark.parametrize("text", [GERMAN, "12:00 INFO ✓ started — ok\n" * 30, "これは日本語のテストです。\n"])
def test_utf8_with_a_stray_byte_is_read_as_utf8(text):
    assert decode(text.encode() + b"\xff\n" + text.encode()) == f"{text}\ufffd\n{text}"


async def test_a_wrong_guess_is_stated_and_can_be_corrected(use, home):
    fill(home, {"a": (french := "Le café est très chaud, et l’élève a déjà mangé.\n").encode() + b"\xff\n"})
    assert "pass encoding" in await use("read", path="a")
    assert "pass encoding" in await use("grep", pattern="café")
    assert (await use("read", path="a", encoding="utf-8")).startswith(f"{french}\ufffd")
    assert await use("grep", pattern="café", encoding="utf-8") == f"a:1:{french.strip()}"
    await use("edit", path="a", oldText="café", newText="thé", encoding="utf-8")
    assert (home / "a").read_bytes() == french.replace("café", "thé").encode() + b"\xff\n"


async def test_no_encoding_disguises_a_secret_or_overwrites_one(use, home):
    fill(home, {"a": f"key={SECRET}\n".encode("utf-16")})
    for name in ("utf-16", "cp037", "hex", "nonsense"):
        assert "extends ASCII" in await use("read", path="a", encoding=name)
    assert "stands for a secret" in await use("write", path="a", content="key=[redacted]\n")
