"""Attachments, files and web pages, given to a gateway whose memory and CPU time are capped."""

import asyncio
import gzip
import io
import os
import zlib
from contextlib import suppress
from functools import cache
from itertools import repeat

import pytest
from aiohttp import web
from PIL import Image

from tests.harness import call, open_world, say, together
from tests.harness.acting import ask
from tests.harness.loopback import serve
from tests.limits.acting import assert_still_answers, compressed
from tests.tools.test_files import fill, pdf

pytestmark = pytest.mark.proof

MIB = 1024**2
TOO_COMPLEX = "too complex to read"


@pytest.fixture
async def capped():
    async with open_world("tests.limits.capped:unhurried") as world:
        yield world


def saved(mode, size, kind, **options):
    Image.new(mode, size).save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def png_chunk(kind, data):
    return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)


@cache
def expanding_images():
    """By name: a small file, and what the model is told of it. Nothing, if it is shown."""
    dot = saved("L", (1, 1), "PNG")
    notes = b"".join(png_chunk(b"zTXt", b"%d\0\0" % it + zlib.compress(b"x" * 10**6)) for it in range(600))
    jpeg = saved("RGB", (8, 8), "JPEG", progressive=True, subsampling=0)
    return {
        "largest.png": (saved("RGB", (8000, 5000), "PNG", compress_level=1), None),
        "larger.png": (saved("1", (8000, 5001), "PNG"), "too many pixels"),
        "vast.gif": (saved("L", (1, 1), "GIF").replace(b"a\1\0\1\0", b"a" + b"\xff" * 4), "too many pixels"),
        "notes.png": (dot[:33] + notes + dot[33:], TOO_COMPLEX),
        "plain.webp": (saved("RGB", (8000, 5000), "WEBP", lossless=True, method=0), TOO_COMPLEX),
        # Unlike other JPEGs, a progressive one is held whole, however small it is drawn.
        "layers.jpg": (jpeg.replace(b"\x08\0\x08\0\x08", b"\x08" + (13_000).to_bytes(2) * 2), TOO_COMPLEX),
    }


@cache
def expanding_pdf():
    return pdf(b" " * 100 * MIB)


async def assert_results(world, *expected):
    """Makes the calls in one step. Each result must hold the words beside its call."""
    request = await ask(world, together(*(one_call for one_call, _ in expected)), say("NO_REPLY"))
    for (one_call, told), result in zip(expected, request.tool_results[-len(expected) :], strict=True):
        assert told in result, one_call


async def test_attachments_that_are_huge_or_expand_are_cut_or_left_out(capped):
    pictures = expanding_images()
    files = {name: data for name, (data, _) in pictures.items()} | {
        "huge.txt": b"x" * (20 * MIB + 1),
        "line.txt": b"x" * 20 * MIB,
        "binary": bytes(20 * MIB),
        "packed.pdf": expanding_pdf(),
    }
    capped.model.script("Read these", say("Seen."))
    await capped.bot.start()

    capped.discord.mention("Read these", files=files)

    lines = (await capped.model.wait_for_input("Read these", within=120)).latest.splitlines()
    for name, told in {
        **{name: told or "(an image)" for name, (_, told) in pictures.items()},
        "huge.txt": "too large",
        "line.txt": "Only its start is shown",
        "binary": "not readable as text",
        "packed.pdf": TOO_COMPLEX,
    }.items():
        assert told in next(line for line in lines if name in line)
    await capped.discord.wait_for_post("Seen.")
    await assert_still_answers(capped)


async def test_full_messages_in_many_places_at_once_are_all_read(capped):
    discord, data = capped.discord, bytes(8 * MIB)
    places = [discord.add_text_channel(f"place-{number}") for number in range(24)]
    capped.model.fallback = say("Seen.")
    await capped.bot.start()

    for place in places:
        discord.mention(f"Read in {place.name}.", place, files=dict.fromkeys("abc", data))

    for place in places:
        request = await capped.model.wait_for_input(f"Read in {place.name}.", within=120)
        assert request.latest.count("not readable as text") == 3


async def test_files_that_are_huge_or_expand_are_cut_or_refused(capped):
    home, pictures = capped.bot.workspace, expanding_images()
    fill(home, {name: data for name, (data, _) in pictures.items()} | {"packed.pdf": expanding_pdf()})
    fill(home, {"line": b"x" * 50 * MIB + b" end\nnext", "lines": b"x\n" * 10 * MIB})
    fill(home, {"largest": b"x" * 9_999_997 + b"end", "/".join("d" * 400) + "/deep": "Found"})
    sparse = {"vast": b"x" * MIB, "binary": b"", "vast.pdf": b"%PDF-", "vast.png": b"\x89PNG\r\n\x1a\n"}
    fill(home, sparse)
    for name in sparse:
        os.truncate(home / name, 4096 * MIB)
    fill(home, {f"many/{number}": "" for number in range(1000)})
    os.mkfifo(home / "pipe")
    await capped.bot.start()

    await assert_results(
        capped,
        *((call("read", {"path": name}), told or "image follows") for name, (_, told) in pictures.items()),
        (call("read", {"path": "packed.pdf"}), TOO_COMPLEX),
        (call("read", {"path": "vast.pdf"}), "up to 50 MB"),
        (call("read", {"path": "vast.png"}), "up to 50 MB"),
    )
    await assert_results(
        capped,
        (call("read", {"path": "vast"}), "Line 1 is cut here"),
        (call("read", {"path": "line", "offset": 2}), "next"),
        (call("read", {"path": "lines", "offset": 10_000_000}), "offset=10002000"),
        (call("read", {"path": "binary"}), "binary file"),
        (call("read", {"path": "pipe"}), "Not a regular file"),
        (call("edit", {"path": "vast", "oldText": "x", "newText": "y"}), "up to 10 MB"),
        (call("edit", {"path": "largest", "oldText": "x" * 50_000 + "y", "newText": ""}), "not in the file"),
        (call("edit", {"path": "largest", "oldText": "x" * 50_000 + "end", "newText": ""}), "Made 1 edit"),
        (call("grep", {"path": "line", "pattern": "(x+x+)+ end"}), "line:1:"),
        (call("grep", {"path": "lines", "pattern": "x"}), "Only the first 100"),
        (call("grep", {"path": "vast", "pattern": "y"}), "vast: it turns binary"),
        (call("grep", {"path": "binary", "pattern": "."}), "binary: binary"),
        (call("grep", {"path": "d", "pattern": "Found"}), "deep:1:Found"),
        (call("glob", {"pattern": "many/*"}), "Only the first 300"),
        (call("glob", {"pattern": "**/" * 100 + "deep"}), "d/deep"),
    )
    await assert_still_answers(capped)


async def test_pages_that_are_endless_deep_or_expand_are_cut_or_refused(capped):
    cut, html, packed = "of 2000000 characters", "text/html", {"Content-Encoding": "gzip"}
    links = b'<base href="/' + b"a" * 100_000 + b'/">' + b"<a href=x>y</a> " * 20_000
    pages = {
        "endless": ("text/plain", {}, repeat(b"x" * 50_000), cut),
        "endless-html": (html, {}, repeat(b"<p>" + b"word " * 10_000), "To read on"),
        "endless-pdf": ("application/pdf", {}, repeat(b"%PDF-" * 10_000), "PDF is too large"),
        "binary": ("application/octet-stream", {}, repeat(bytes(50_000)), "binary file"),
        "packed-endless": ("text/plain", packed, compressed(repeat(b"x" * 10 * MIB)), cut),
        "packed-gigabyte": ("text/plain", packed, [gzip.compress(b"x" * 16 * MIB) * 64], cut),
        "packed-pdf": ("application/pdf", {}, [expanding_pdf()], TOO_COMPLEX),
        "deep": (html, {}, [b"<div>" * 50_000], "nested too deeply"),
        "links": (html, {}, [links], TOO_COMPLEX),
    }

    async def answer(request):
        kind, headers, pieces, _ = pages[request.match_info["name"]]
        await (response := web.StreamResponse(headers={"Content-Type": kind, **headers})).prepare(request)
        with suppress(ConnectionError):
            for piece in pieces:
                await response.write(piece)
                await asyncio.sleep(0)
        return response

    (app := web.Application()).router.add_get("/{name}", answer)
    async with serve(app, cancel_on_hangup=True) as url:
        await capped.bot.start({"tools": {"web": {"fetch": {"allowPrivateNetwork": True}}}})
        # Addresses that a person gave are opened without a question.
        capped.discord.mention(" ".join(f"{url}/{name}" for name in pages))
        await capped.discord.wait_for_post("OK.")
        await assert_results(
            capped, *((call("web_fetch", {"url": f"{url}/{name}"}), it[-1]) for name, it in pages.items())
        )
    await assert_still_answers(capped)
