"""The config that a bot under test starts with."""

REMOVE = object()  # as an override's value, leaves the key out


def default_config(discord, model):
    """The owner and the member are heard, in the guild and in DMs. The stranger is not."""
    heard = [str(discord.owner.id), str(discord.member.id)]
    provider = {
        "baseUrl": model.base_url,
        "apiKey": model.api_key,
        "api": "openai-completions",
        "models": [_model("main", dollars_per_million=1.0), _model("cheap", dollars_per_million=0.1)],
    }
    guilds = {str(discord.guild_id): {"users": heard}}
    return {
        "models": {"providers": {"scripted": provider}},
        "agents": {"defaults": {"model": "scripted/main"}},
        "gateway": {"port": 0},
        "channels": {"discord": {"token": discord.token, "allowFrom": heard, "guilds": guilds}},
    }


def _model(model_id, dollars_per_million):
    return {
        "id": model_id,
        "name": model_id,
        "input": ["text", "image"],
        "contextWindow": 200_000,
        "maxTokens": 8192,
        "cost": {
            "input": dollars_per_million,
            "output": dollars_per_million,
            "cacheRead": 0,
            "cacheWrite": 0,
        },
    }


def merged(base, overrides):
    """Merge mappings at every depth. Anything else, lists too, is replaced."""
    result = dict(base)
    for key, value in overrides.items():
        if value is REMOVE:
            result.pop(key, None)
        elif isinstance(value, dict):
            result[key] = merged(result[key] if isinstance(result.get(key), dict) else {}, value)
        else:
            result[key] = value
    return result
