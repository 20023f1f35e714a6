"""Office files, PDFs and zips, through the file tools."""

import io
import re
import zipfile
from datetime import date

import pytest
import xlsxwriter
from pptx import Presentation
from pypdf import PdfWriter

from bot.converters import documents, sheets, word
from bot.converters.formats import CUT
from bot.converters.process import Converter
from bot.core.errors import UserError
from tests.harness import say
from tests.tools.test_files import _store, fill, home, pdf, state, use  # noqa: F401

# ruff: noqa: F811

OFFICE = "http://schemas.openxmlformats.org"


def zipped(parts):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return saved.getvalue()


def paragraph(text):
    return f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"


def table(*rows):
    cells = ("".join(f"<w:tc>{paragraph(it)}</w:tc>" for it in row) for row in rows)
    return f"<w:tbl>{''.join(f'<w:tr>{it}</w:tr>' for it in cells)}</w:tbl>"


def docx(body, others=()):
    xml = f'<w:document xmlns:w="{OFFICE}/wordprocessingml/2006/main"><w:body>{body}</w:body></w:document>'
    return zipped({"word/document.xml": xml, **dict(others)})


def xlsx(**rows_by_sheet):
    with xlsxwriter.Workbook(saved := io.BytesIO(), {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in rows_by_sheet.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                for column, value in enumerate(row):
                    sheet.write(number, column, *(value if isinstance(value, tuple) else (value,)))
    return saved.getvalue()


def ole(stream):
    return b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".ljust(640, b"\0") + f"{stream}\0".encode("utf-16-le")


def converted(data):
    return documents.convert(data).decode()


@pytest.fixture(autouse=True)
def _keep_collecting(monkeypatch):
    monkeypatch.setattr(word.gc, "disable", lambda: None)


def test_a_word_document_keeps_its_tables_and_says_what_is_missing():
    changed = "<w:p><w:ins w:id='1'><w:r><w:t>Added</w:t></w:r></w:ins></w:p>"
    text = converted(docx(table(["Item", "Price"], ["Tea", "3"]) + changed, {"word/media/a.png": ""}))
    assert text.startswith("[Not shown: its images.]\n[It has tracked changes")
    assert text.endswith("| Item | Price |\n| --- | --- |\n| Tea | 3 |\n\nAdded\n")


def test_a_workbook_gives_dates_and_the_values_of_formulas():
    row = [date(2024, 2, 1), 0.1 + 0.2, ("=6*7", None, 42), ("=1/0", None, "#DIV/0!"), 'a,"b"\nc', 10**12]
    lines = converted(xlsx(Sales=[row], Blank=[])).splitlines()
    assert lines[-3:] == [
        "[Sheet 1 of 2: Sales, 1 row in A1:F1]",
        '2024-02-01,0.3,42,#DIV/0!,"a,""b""\\nc",1000000000000',
        "[Sheet 2 of 2: Blank, empty]",
    ]
    assert "no stored value" not in lines[-4]
    assert "no stored value" in converted(xlsx(Sales=[[1, ("=6*7", None, "")]]))


def test_slides_come_with_their_tables_groups_and_notes():
    deck = Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Plan"
    slide.shapes.add_table(1, 2, 0, 0, 99, 99).table.cell(0, 1).text = "a|b"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    slide.notes_slide.notes_text_frame.text = "Smile"
    deck.save(saved := io.BytesIO())
    assert converted(saved.getvalue()) == "[Slide 1 of 1]\n# Plan\n|  | a\\|b |\nGrouped\nNotes: Smile\n"


@pytest.mark.parametrize("limit", range(900, 1000, 13))
def test_a_long_word_document_is_cut_between_paragraphs_and_says_so(monkeypatch, limit):
    monkeypatch.setattr(word, "MAX_XML_BYTES", limit)
    text = converted(docx(table(*[["whole"]] * 100)))
    assert text.startswith("[It is too long")
    assert text.endswith(f"{CUT}\n")
    assert 5 < text.count("whole |") == text.count("| w") < 100


def test_a_large_sheet_is_cut_and_a_small_one_beside_it_is_whole(monkeypatch):
    monkeypatch.setattr(sheets, "MAX_XML_BYTES", 5000)
    monkeypatch.setattr(sheets, "_BLOCK", 2000)
    text = converted(xlsx(Large=[[it] for it in range(500)], Small=[["kept"]]))
    assert "more rows than are counted" in text
    assert "\n0\n1\n" in text
    assert "\n499\n" not in text
    assert text.endswith(f"kept\n{CUT}\n")


def test_what_expands_past_a_limit_is_refused_but_a_zip_is_only_listed(monkeypatch):
    monkeypatch.setattr(documents, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(UserError, match="unpacks to over"):
        converted(docx(paragraph("x" * 2000)))
    assert converted(zipped({"d/": "", "d/a\nb": bytes(2000)})).endswith("\nd/a\\nb (2,000 bytes)\n")
    monkeypatch.setattr(documents, "MAX_TEXT_BYTES", 100)
    assert converted(zipped(dict.fromkeys("abcdefgh", ""))).endswith(f"(0 bytes)\n{CUT}\n")


@pytest.mark.parametrize(
    ("stream", "reason"),
    [("EncryptedPackage", "password"), ("WordDocument", ".docx"), ("PowerPoint Document", ".pptx")],
)
def test_a_locked_or_old_file_is_refused_with_the_reason(stream, reason):
    with pytest.raises(UserError, match=reason):
        converted(ole(stream))


async def test_a_locked_pdf_asks_for_a_copy_without_a_password(use, home):
    writer = PdfWriter(io.BytesIO(pdf(b"(One) Tj")))
    writer.encrypt("secret", algorithm="AES-128")
    writer.write(home / "a.pdf")
    assert "needs a password" in await use("read", path="a.pdf")


async def test_reading_on_converts_again_only_if_the_file_has_changed(use, home, monkeypatch):
    started = []
    monkeypatch.setattr("bot.tools.files.contents.Converter", lambda it: started.append(it) or Converter(it))
    fill(home, {"a.xlsx": xlsx(Paged=[["one"], ["two"], ["three"]])})
    assert (await use("read", path="a.xlsx", limit=3)).endswith("one\n[There is more. Go on with offset=4.]")
    assert await use("read", path="a.xlsx", offset=4) == "two\nthree\n"
    assert await use("grep", pattern="three") == "a.xlsx:5:three"
    assert len(started) == 1
    fill(home, {"a.xlsx": xlsx(Paged=[["one"], ["other"]])})
    assert await use("read", path="a.xlsx", offset=4) == "other\n"


async def test_grep_searches_a_file_or_names_it(use, home, monkeypatch):
    fill(home, {"a.pdf": pdf(b"", b"(pin) Tj"), "b.zip": zipped({"x": "pin"}), "c.doc": ole("WordDocument")})
    fill(home, {"d.bin": b"pin\0\1\2"})
    (home / "e").symlink_to("AGENTS.md")
    found, _, *skipped = (await use("grep", pattern="pin")).splitlines()
    assert found == "a.pdf:page 2:pin"
    reasons = {"a.pdf": "scan", "b.zip": "names", "c.doc": "old Word", "d.bin": "binary", "e": "link"}
    assert all(reasons[it.partition(":")[0]] in it for it in skipped)
    assert len(skipped) == len(reasons)
    assert await use("grep", pattern="pin", path="d.bin") == "[Not searched, or only in part:]\nd.bin: binary"
    assert await use("grep", pattern="pin", glob="*.md") == "No matches."
    monkeypatch.setattr("bot.tools.files.searching.DOCUMENT_SECONDS", 0)
    assert "a.pdf: a document; search it by its own path" in await use("grep", pattern="pin")


async def test_text_is_never_written_into_a_document(use, home):
    fill(home, files := {"a.pdf": pdf(b"(One) Tj"), "unnamed": zipped({"x": "One"})})
    await use("read", path="unnamed")
    for path in (*files, "new.docx"):
        assert "would corrupt" in await use("write", path=path, content="Two")
    for path, data in files.items():
        assert "would corrupt" in await use("edit", path=path, oldText="P", newText="Two")
        assert (home / path).read_bytes() == data


async def test_a_large_attachment_arrives_as_its_head_and_a_document_as_its_text(scene):
    rows = "id;note\n" + "".join(f'{it};"two\nlines"\n' for it in range(5000))
    files = {"big.csv": rows.encode(), "a.xlsx": xlsx(Attached=[["Tea", 3]]), "old.doc": ole("WordDocument")}
    scene.model.fallback = say("Seen")
    await scene.bot.start()
    scene.discord.mention("Read these", files=files | {"ru.txt": "Привет, мир".encode("cp1251")})
    text = (await scene.model.wait_for_input("Read these")).latest

    assert f"{len(rows):,} bytes and 10,001 lines (5,001 rows" in text
    assert len(text) < 6000
    offset = int(re.search(r"offset=(\d+)", text)[1])
    assert "\n".join(["<data>", *rows.splitlines()[: offset - 1], "</data>"]) in text
    assert "Tea,3" in text
    assert "old.doc. The old Word format" in text
    assert re.search("cp1251.*\n<data>\nПривет, мир", text)
