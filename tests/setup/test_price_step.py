import json

import pytest

from tests.harness.newcomer import option

SETUP = ("setup", "--no-discord", "--no-start")


def costs(newcomer, provider="server"):
    models = newcomer.config().providers[provider].models
    return {it.id: it.cost and (it.cost.input, it.cost.output) for it in models}


@pytest.mark.parametrize(
    ("answers", "saved"),
    [
        ([option("Nothing")], {"main": (0, 0)}),
        ([option("I can enter"), "cheap", "-1", "nan", "$0.25", "2"], {"main": (0.25, 2)}),
        ([""], {}),
    ],
)
async def test_a_model_without_a_price_is_asked_about(newcomer, model_server, answers, saved):
    flags = ("--base-url", model_server.base_url, "--model", "main")
    done = await newcomer.run(*SETUP, *flags, answers=[model_server.api_key, *answers])

    assert (done.code, costs(newcomer)) == (0, saved)
    assert ("cost: 0 if it is free" in done.stdout) == (not saved)


async def test_unattended_it_only_says_what_is_assumed(newcomer, model_server):
    done = await newcomer.run(*SETUP, "--yes", "--base-url", model_server.base_url, "--model", "main")

    assert (done.code, costs(newcomer), "assume $10" in done.stdout) == (0, {}, True)


def lab(model_server, **provider):
    return {
        "models": {"providers": {"Lab": {"baseUrl": model_server.base_url, **provider}}},
        "agents": {"defaults": {"model": {"primary": "lab/main", "fallbacks": ["lab/spare"]}}},
    }


@pytest.mark.parametrize("listed", [{}, {"models": [{"id": "spare"}, {"id": "main"}]}])
async def test_the_providers_other_models_stay_usable(newcomer, model_server, listed):
    newcomer.write(".threadwright/config.json5", json.dumps(lab(model_server, **listed)))
    await newcomer.run(*SETUP, answers=[option("Keep"), option("Nothing")])

    assert costs(newcomer, "lab") == {"main": (0, 0), "spare": None}


async def test_models_in_an_included_file_are_left_to_the_person(newcomer, model_server):
    newcomer.write(".threadwright/lab.json5", json.dumps([{"id": "main"}, {"id": "spare"}]))
    newcomer.write(
        ".threadwright/config.json5", json.dumps(lab(model_server, models={"$include": "lab.json5"}))
    )
    done = await newcomer.run(*SETUP, answers=[option("Keep"), option("Nothing")])

    assert costs(newcomer, "lab") == {"main": None, "spare": None}
    assert "Put its price in models.providers.lab.models" in done.stdout
