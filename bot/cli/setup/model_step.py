"""Choosing the model. A choice is made on a copy of the draft, which is kept only if the model answers."""

from argparse import Namespace
from collections.abc import Callable
from copy import deepcopy
from functools import partial

from bot.cli.checks.model import check_model
from bot.cli.setup import embedded, servers
from bot.cli.setup.dialogue import Dialogue
from bot.cli.setup.draft import DEFAULT_MODEL, Draft
from bot.config.model_names import provider_of
from bot.config.providers import BUILT_IN, EMBEDDED
from bot.core.errors import ConfigError, UserError, WrongUsage
from bot.models import local

Choice = Callable[[Dialogue, Draft], None]

# Each maker's name, and where it gives out keys.
_MAKERS = {
    "anthropic": ("Anthropic", "https://console.anthropic.com/settings/keys"),
    "openai": ("OpenAI", "https://platform.openai.com/api-keys"),
    "google": ("Google Gemini", "https://aistudio.google.com/apikey"),
    "openrouter": ("OpenRouter", "https://openrouter.ai/keys"),
}


def set_up_model(dialogue: Dialogue, draft: Draft, arguments: Namespace) -> Draft:
    dialogue.heading("Model")
    choice = _flagged(arguments)
    while True:
        choice = choice or _ask(dialogue, draft)
        trial = deepcopy(draft)
        try:
            choice(dialogue, trial)
            config = trial.config()
            agent = config.default_agent
            provider = provider_of(ref := agent.models[0])
            if provider == EMBEDDED:
                embedded.prepare(dialogue, ref)
        except UserError as error:
            dialogue.complain(str(error))
        else:
            dialogue.report(finding := dialogue.wait(f"Trying {ref}", check_model(config, ref, agent.id)))
            if finding.status != "error":
                _remember_found_key(provider, trial, config.api_key(agent.id, provider))
                return trial
        choice = None
        dialogue.say("")


def _flagged(arguments: Namespace) -> Choice | None:
    if arguments.base_url:
        return partial(servers.use_server, address=arguments.base_url, model_id=arguments.model)
    if arguments.model:
        return partial(_use_named, local.DEFAULT_MODEL if arguments.model == EMBEDDED else arguments.model)
    return None


def _ask(dialogue: Dialogue, draft: Draft) -> Choice:
    options: dict[str, Choice] = {}
    if current := _current_model(draft):
        options[f"Keep {current}"] = lambda *_: None
    for provider, (name, _) in _MAKERS.items():
        if draft.variables.get(variable := BUILT_IN[provider].key_variable):
            options[f"{name}, with the key found in {variable}"] = partial(_use_found_key, provider)
    if dialogue.unattended and not options:
        raise WrongUsage("There is no model; set a key such as ANTHROPIC_API_KEY, or add --model.")
    for provider, (name, _) in _MAKERS.items():
        options[f"{name}: paste a key"] = partial(_use_pasted_key, provider)
    options["Another provider: Groq, Mistral, DeepSeek, xAI and more"] = servers.use_hosted
    options["Ollama"] = servers.use_ollama
    options["Another server: LM Studio, vLLM, llama.cpp or the like"] = servers.use_server
    if local.fits_in_memory():
        size = f"{local.DEFAULT_DOWNLOAD_BYTES / 1e9:.1f} GB"
        options[f"No key: run a small model here (a download of {size})"] = partial(
            _use_named, local.DEFAULT_MODEL
        )
    options["A GGUF file of your own, run here"] = _use_own_file
    return dialogue.choose("Which model should answer?", options)


def _current_model(draft: Draft) -> str | None:
    if not (draft.get(("agents",)) or draft.get(("models",))):
        return None
    try:
        return draft.config().default_agent.models[0]
    except ConfigError:
        return None


def _use_named(ref: str, dialogue: Dialogue, draft: Draft) -> None:
    draft.use_model(ref)


def _use_found_key(provider: str, dialogue: Dialogue, draft: Draft) -> None:
    _use_maker(provider, draft)


def _remember_found_key(provider: str, draft: Draft, key: str | None) -> None:
    variable = BUILT_IN[provider].key_variable if provider in BUILT_IN else ""
    if variable and key == draft.variables.get(variable, "").strip():
        draft.remember(variable)


def _use_pasted_key(provider: str, dialogue: Dialogue, draft: Draft) -> None:
    name, page = _MAKERS[provider]
    dialogue.say(f"Keys are made at {page}")
    if not (key := dialogue.ask_secret(f"{name} key")):
        raise UserError("No key was pasted.")
    draft.set_secret(("models", "providers", provider, "apiKey"), key)
    _use_maker(provider, draft)


def _use_maker(provider: str, draft: Draft) -> None:
    """A model of this maker that the config names already may have lacked only its key."""
    named = draft.get((*DEFAULT_MODEL, "primary")) or draft.get(DEFAULT_MODEL)
    if not (isinstance(named, str) and provider_of(named) == provider):
        draft.use_model(f"{provider}/{BUILT_IN[provider].default_model}")


def _use_own_file(dialogue: Dialogue, draft: Draft) -> None:
    draft.use_model(embedded.ask_for_file(dialogue))
