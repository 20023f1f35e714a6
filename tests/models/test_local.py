"""The `local` provider, as far as it can be tested without its extra."""

import sys

import pytest

from bot.config.loading import config_from
from bot.core.entries import Input
from bot.core.errors import UserError
from bot.models import completions, local
from bot.models.client import Models
from bot.models.interface import ModelError, Request


@pytest.fixture
def configure(tmp_path):
    def configure(provider=None, **defaults):
        document = {"models": {"providers": {"local": provider or {}}}, "agents": {"defaults": defaults}}
        return config_from(document, state_dir=tmp_path)

    return configure


@pytest.fixture
def without_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)


@pytest.fixture
def container_limit(monkeypatch, tmp_path):
    monkeypatch.setattr(local, "_CONTAINER_LIMIT", tmp_path / "memory.max")
    return local._CONTAINER_LIMIT


@pytest.mark.parametrize("ref", [local.DEFAULT_MODEL, "local/a/b:Q8_0", "local//my models/Gpt-4o é.gguf"])
def test_a_local_model_needs_no_key_and_is_free_whatever_its_name(tmp_path, ref):
    config = config_from({"agents": {"defaults": {"model": ref}}}, state_dir=tmp_path)
    model = Models(config).model(config.default_agent.models[0])
    assert (model.ref, model.context_window, model.takes_images) == (ref, 32_768, False)
    assert (model.cost.input, model.cost.output) == (0, 0)


def test_only_the_admin_decides_which_files_are_loaded_or_downloaded(configure):
    config = configure({"models": [{"id": "a/listed"}]}, model="local/a/b")
    names = ["local/a/b", "local/a/listed", "local/c/d", "LOCAL//tmp/x.gguf"]
    assert [config.find_model(name) for name in names] == [*names[:2], None, None]
    assert configure(model="local/a/b", models={"local/c/*": {}}).find_model("local/c/d") == "local/c/d"


async def test_a_provider_called_local_with_an_address_stays_an_ordinary_one(bench):
    bench.configure(ref="local/small")
    model = bench.models.model(bench.ref)
    assert (model.context_window, model.cost) == (128_000, None)


@pytest.mark.parametrize(("level", "thinks"), [(None, False), ("off", False), ("low", True)])
def test_a_local_model_thinks_only_when_asked_to(configure, level, thinks):
    model = Models(configure(model="local/a/b")).model("local/a/b")
    body = completions.encode(model, Request("", [Input("Hello")], thinking=level))
    assert body["chat_template_kwargs"] == {"enable_thinking": thinks}


async def test_without_the_extra_the_bot_starts_and_says_how_to_install_it(configure, without_extra):
    models = Models(configure(model=local.DEFAULT_MODEL))
    await models.warm_up()
    with pytest.raises(ModelError) as asking:
        await models.ask(local.DEFAULT_MODEL, lambda _: Request("", [Input("Hello")]), agent_id="main")
    with pytest.raises(UserError) as fetching:
        local.fetch(local.DEFAULT_MODEL)
    sentence = (
        f"{local.DEFAULT_MODEL} needs the local extra; install it with `uv sync --inexact --extra local`."
    )
    assert str(asking.value) == str(fetching.value) == sentence
    await models.close()


def test_a_path_may_start_at_the_home_folder_and_a_missing_file_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(UserError, match=f"not found at {tmp_path}/m.gguf; correct the path"):
        local.fetch("local/~/m.gguf")
    (tmp_path / "m.gguf").touch()
    assert local.fetch("local/~/m.gguf") == tmp_path / "m.gguf"


def test_a_containers_limit_counts_as_the_machines_memory(container_limit, tmp_path):
    with (tmp_path / "m.gguf").open("wb") as file:
        file.truncate(300_000_000)
    container_limit.write_text("200000000\n")
    assert not local.fits_in_memory()
    with pytest.raises(UserError, match=r"over 0\.3 GB of memory, and this machine has 0\.2 GB; choose"):
        local.fetch(f"local/{tmp_path}/m.gguf")
    container_limit.write_text("max\n")
    assert local.fetch(f"local/{tmp_path}/m.gguf").exists()


SPLIT = ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"]
FILES = ["README.md", "m-BF16.gguf", "m-UD-Q4_K_M.gguf", "m-Q4_K_M.gguf", "mmproj-F16.gguf", *SPLIT]


@pytest.mark.parametrize(
    ("names", "quantization", "chosen"),
    [
        (FILES, "", ["m-Q4_K_M.gguf"]),
        (FILES, "q8_0", SPLIT),
        (FILES, "F16", []),
        (SPLIT[:1], "Q8_0", []),
        (["only.gguf", "mmproj.gguf"], "", ["only.gguf"]),
        (["a.gguf", "b.gguf"], "", []),
    ],
)
def test_the_quantization_picks_one_whole_model_from_a_repository(names, quantization, chosen):
    assert local.choose_files(names, quantization) == chosen
