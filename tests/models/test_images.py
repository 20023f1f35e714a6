"""Images: their copies, their form on the wire, and what stands in for them."""

import io
import json
import random
from base64 import b64decode
from dataclasses import replace

import pytest
from PIL import Image

from bot.agent.requests import Prompt, build_request, size_of
from bot.core.entries import Input, Reply, ToolCall, ToolResult
from bot.core.errors import UserError
from bot.models import images
from bot.models.catalogue import Model
from bot.models.interface import ModelError
from bot.models.showing import image_names
from tests.models.formats import Say
from tests.models.server import Error

SEEING = Model("home/a", "home", "a", context_window=200_000, max_tokens=1000, takes_images=True)


def saved(picture, kind="PNG", **options):
    picture.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def kept(folder, colour="red"):
    return images.save(folder, saved(Image.new("RGB", (8, 8), colour)))


def copy_of(folder, data):
    (image,) = images.load(folder, [images.keep(folder, data)]).values()
    picture = Image.open(io.BytesIO(content := b64decode(image.base64)))
    assert len(content) <= images.LARGEST_BYTES
    assert picture.get_format_mimetype() == image.media_type
    return picture


def built(entries, model=SEEING, room=150_000):
    return build_request(Prompt(""), entries, model, room).entries


@pytest.mark.parametrize(
    ("kind", "mode", "colour", "shade"),
    [
        ("PNG", "RGBA", (0, 0, 0, 0), 255),
        ("PNG", "I;16", 32896, 128),
        ("JPEG", "CMYK", (0, 0, 0, 255), 0),
        ("GIF", "L", 100, 100),
        ("WEBP", "RGB", "black", 0),
    ],
)
def test_each_format_becomes_one_that_all_providers_take(tmp_path, kind, mode, colour, shade):
    picture = copy_of(tmp_path, data := saved(Image.new(mode, (9, 5), colour), kind))
    assert images.is_image(data)
    assert picture.format in ("PNG", "JPEG")
    assert picture.convert("L").getpixel((4, 2)) == pytest.approx(shade, abs=3)


def test_a_photo_is_scaled_down_turned_upright_and_loses_its_metadata(tmp_path):
    (exif := Image.Exif()).update({0x0112: 6, 0x010F: "Maker"})
    picture = copy_of(tmp_path, saved(Image.new("RGB", (4000, 3000)), "JPEG", exif=exif))
    assert picture.size == (928, 1238)
    assert not picture.getexif()


def test_noise_and_a_thin_strip_stay_within_the_limits(tmp_path):
    noise = Image.frombytes("RGB", (700, 700), random.Random(1).randbytes(700 * 700 * 3))
    assert copy_of(tmp_path, saved(noise, compress_level=0)).format == "JPEG"
    assert copy_of(tmp_path, saved(Image.new("L", (9000, 1)))).height == 1


def test_an_image_that_would_fill_the_memory_is_not_decoded(tmp_path):
    with pytest.raises(UserError, match="too many pixels"):
        images.keep(tmp_path, saved(Image.new("1", (7000, 7000))))


async def test_an_image_is_sent_in_each_format_before_its_text(bench, server, api, tmp_path):
    data = images.load(tmp_path, [name := kept(tmp_path)])[name].base64
    await bench.ask(Input("Earlier"), Reply("Yes"), Input("Look", images=(name,)))

    url, (body,) = f"data:image/png;base64,{data}", server.bodies
    image, text = (body.get("messages") or body["input"])[-1]["content"]
    assert text["text"] == "Look"
    assert image == {
        "openai-completions": {"type": "image_url", "image_url": {"url": url}},
        "openai-responses": {"type": "input_image", "image_url": url, "detail": "auto"},
        "anthropic-messages": {
            "type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}
        },
    }[api]  # fmt: skip


async def test_a_tools_image_follows_all_results_of_its_step_in_each_format(bench, server, api, tmp_path):
    data = images.load(tmp_path, [name := kept(tmp_path)])[name].base64
    step = Reply("", (ToolCall("a", "read", "{}"), ToolCall("b", "glob", "{}")))
    results = ToolResult("a", "read", "First result", images=(name,)), ToolResult("b", "glob", "Last result")
    await bench.ask(*built([Input("Look"), step, *results]))

    sent = json.dumps(server.bodies)
    assert (
        sent.index("First result") < sent.index("Last result") < sent.index(data) < sent.index("read call a")
    )


async def test_a_copy_that_is_gone_or_damaged_leaves_a_note(bench, server, api, tmp_path):
    names = gone, damaged, _ = tuple(kept(tmp_path, colour) for colour in ("red", "green", "blue"))
    (tmp_path / "images" / gone).unlink()
    (tmp_path / "images" / damaged).write_bytes(b"")
    await bench.ask(Input("Look", images=names))

    assert "2 images not shown: the copy is gone" in (sent := json.dumps(server.bodies))
    assert sent.count("image/png") == 1


@pytest.mark.parametrize(
    ("status", "words"),
    [(400, "Bad content"), (404, "No endpoints support image input"), (500, "image input is not supported")],
)
async def test_a_refused_image_costs_one_request_and_later_ones_are_tried(
    bench, server, tmp_path, status, words
):
    server.script = [Error(status, {"error": {"message": words}}), Say("Fine")]
    first = Input("Look", images=(kept(tmp_path),))
    assert (await bench.ask(first)).reply.text == "Fine"
    await bench.ask(first, Reply("Fine"), Input("And this", images=(kept(tmp_path, "blue"),)))

    sent = [json.dumps(body) for body in server.bodies]
    assert [body.count("image/png") for body in sent] == [1, 0, 1]
    assert "1 image not shown: refused" in sent[2]


async def test_a_refusal_for_another_reason_is_not_held_against_the_image(bench, server, tmp_path):
    server.script = [Error(400), Error(400), Say("Fine")]
    entry = Input("Look", images=(kept(tmp_path),))
    with pytest.raises(ModelError):
        await bench.ask(entry)
    await bench.ask(entry)
    assert "image/png" in json.dumps(server.bodies[-1])


@pytest.mark.parametrize(
    ("model_id", "settings", "takes"),
    [
        ("small", {}, False),
        ("small", {"input": ["text", "image"]}, True),
        ("claude-opus-4-6", {}, True),
        ("gpt-4o", {"input": ["text"]}, False),
    ],
)
async def test_only_a_model_that_takes_images_gets_them(bench, model_id, settings, takes):
    bench.configure(ref=f"acme/{model_id}", models=[{"id": model_id, **settings}])
    (entry,) = built([Input("Look", images=("a",))], bench.models.model(bench.ref))
    assert bool(entry.images) == takes
    assert ("this model takes no images" in entry.text) != takes


def test_a_long_history_keeps_its_newest_images_and_seldom_changes_its_prefix():
    history, before, changes = [], [], 0
    for turn in range(60):
        history += [Input("Look", images=(str(turn),)), Reply("Seen")]
        sent = built(history)
        assert min(turn + 1, 11) <= len(names := image_names(sent)) <= images.MOST_IN_A_REQUEST
        assert names[-1] == str(turn)
        changes += sent[: len(before)] != before
        before = sent
    assert changes == 4


@pytest.mark.parametrize("room", [200, 4000, 20_000, 100_000])
def test_images_count_as_context_and_one_message_never_overflows_it(room):
    entry = Input("word " * 5000, images=tuple("abcdefghij"))
    (sent,) = built([entry], room=room)
    without = size_of(replace(sent, images=()), room)
    assert without + len(sent.images) * images.TOKENS_EACH - 20 <= size_of(entry, room) < room
    assert ("not shown" in sent.text) == (room < 100_000)
