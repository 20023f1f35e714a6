"""Whether a model answers. Each try is one real request of a few tokens."""

from bot.cli.checks.finding import Finding
from bot.config.config import Config
from bot.config.model_names import provider_of
from bot.core.entries import Input
from bot.core.errors import UserError
from bot.models.catalogue import describe, is_self_hosted
from bot.models.client import Models
from bot.models.interface import Request
from bot.models.ollama import COMFORTABLE_WINDOW
from bot.models.prices import Prices, assumption, is_assumed

PATIENCE_SECONDS = 120  # a server on this machine may first have to load the model

_REQUEST = Request(system="Answer in one word.", entries=[Input("Say OK.")])


def models_in_use(config: Config) -> dict[str, str]:
    """Each model that the config would have answer, with the first agent that uses it."""
    summariser = config.agents.defaults.compaction.model
    in_use: dict[str, str] = {}
    for agent in config.agents_by_id.values():
        for ref in filter(None, (*agent.models, agent.subagents.model, summariser)):
            in_use.setdefault(ref, agent.id)
    return in_use


async def check_model(config: Config, ref: str, agent_id: str) -> Finding:
    models = Models(config)
    try:
        await models.ask(ref, lambda _: _REQUEST, agent_id=agent_id, silence_seconds=PATIENCE_SECONDS)
    except UserError as error:
        problem, _, advice = config.redact(str(error)).rpartition("; ")
        if not problem:
            return Finding("model", "error", advice, "Repair that, or choose another model.")
        return Finding("model", "error", f"{problem}.", advice[:1].upper() + advice[1:])
    finally:
        await models.close()
    window = models.model(ref).context_window
    provider = config.providers[provider_of(ref)]
    is_own_ollama = provider.dialect == "ollama" and is_self_hosted(provider, ref.partition("/")[2])
    if is_own_ollama and window < COMFORTABLE_WINDOW:
        return Finding(
            "model",
            "warning",
            f"{ref} answers, but its window is only {window:,} tokens, so it will forget quickly.",
            "Restart Ollama with OLLAMA_CONTEXT_LENGTH=64000, and set no smaller contextWindow.",
        )
    return Finding("model", "ok", f"{ref} answers.")


async def check_price(config: Config, ref: str) -> Finding | None:
    """A warning if the spending limits have to assume the model's price."""
    provider = config.providers[provider_of(ref)]
    model = describe(provider, ref.partition("/")[2])
    price = await Prices().of(model, provider)
    return Finding("price", "warning", *assumption(ref)) if is_assumed(model, price) else None
