"""Where a provider in Azure, AWS or Google Cloud is served, and the variables that sign in there."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from bot.config.schema.models import Api, CloudName, ProviderEntry

_CLOUD_OF_API: dict[str | None, CloudName] = {
    "azure-openai-responses": "azure",
    "bedrock-converse-stream": "bedrock",
    "google-vertex": "vertex",
}
_HOSTS: dict[CloudName, str] = {
    "azure": r"https://[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.com",
    "bedrock": r"https://bedrock-runtime\.(?P<region>[a-z0-9-]+)\.amazonaws\.com",
    "bedrock-mantle": r"https://bedrock-mantle\.(?P<region>[a-z0-9-]+)\.api\.aws",
    "vertex": r"https://((?P<region>[a-z0-9-]+)-)?aiplatform\.googleapis\.com",
}
_IN_PROJECT = "/v1/projects/{project}/locations/{region}"
_PATHS: dict[CloudName, dict[Api, str]] = {
    "azure": {
        "anthropic-messages": "/anthropic",
        "openai-completions": "/openai/v1",
        "openai-responses": "/openai/v1",
    },
    "bedrock": {
        "anthropic-messages": "",
        "openai-completions": "/openai/v1",
        "openai-responses": "/openai/v1",
    },
    "bedrock-mantle": {
        "anthropic-messages": "/anthropic",
        "openai-completions": "/v1",
        "openai-responses": "/openai/v1",
    },
    "vertex": {
        "anthropic-messages": "/v1",
        "openai-completions": f"{_IN_PROJECT}/endpoints/openapi",
        "openai-responses": f"{_IN_PROJECT}/publishers/openai/v1",
    },
}

# For each setting that a cloud needs, the variables that stand in for it.
_AWS_SETTINGS = {"region": ("AWS_REGION", "AWS_DEFAULT_REGION")}
_SETTINGS: dict[CloudName, Mapping[str, tuple[str, ...]]] = {
    "azure": {"baseUrl": ("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_BASE_URL")},
    "bedrock": _AWS_SETTINGS,
    "bedrock-mantle": _AWS_SETTINGS,
    "vertex": {
        "project": ("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"),
        "region": ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"),
    },
}
_SHAPES = {
    "baseUrl": r"https?://[\w.-]+(:\d{1,5})?(/\S*)?",
    "region": r"[a-z0-9-]+",
    "project": r"\w[\w.:-]*",
}

# The clouds' libraries see the environment but not .env, so these are handed to them.
_AWS_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE")
_CREDENTIALS: dict[CloudName, tuple[str, ...]] = {
    "azure": ("AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET"),
    "bedrock": _AWS_CREDENTIALS,
    "bedrock-mantle": _AWS_CREDENTIALS,
    "vertex": ("GOOGLE_APPLICATION_CREDENTIALS",),
}


@dataclass(frozen=True, slots=True)
class Cloud:
    """A provider's place in a cloud."""

    name: CloudName
    base_url: str = ""  # empty if there is a problem
    region: str = ""
    project: str = ""
    variables: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # those of this cloud that are set
    problem: tuple[str, str] | None = None  # a setting that is missing or malformed, and the next step


def cloud_named_by(entry: ProviderEntry) -> CloudName | None:
    """Any other server needs a path, so a cloud's bare address can only mean that cloud."""
    at_host = (name for name, host in _HOSTS.items() if re.fullmatch(host, entry.base_url or ""))
    return entry.cloud or _CLOUD_OF_API.get(entry.api) or next(at_host, None)


def is_in_cloud(name: CloudName, url: str) -> bool:
    """Whether the address is on one of that cloud's own hosts."""
    return bool(re.match(f"{_HOSTS[name]}/", f"{url}/"))


def locate(
    name: CloudName, api: Api, provider_id: str, entry: ProviderEntry, variables: Mapping[str, str]
) -> Cloud:
    """Takes each setting from the entry, else from its address, else from a variable."""
    host = re.match(_HOSTS[name], entry.base_url or "")
    settings = {
        "baseUrl": entry.base_url or "",
        "region": entry.region or (host and host.groupdict().get("region")) or "",
        "project": entry.project or "",
    }
    read = [*_CREDENTIALS[name], *(each for names in _SETTINGS[name].values() for each in names)]
    found = {variable: value for variable in read if (value := variables.get(variable, "").strip())}
    for setting, names in _SETTINGS[name].items():
        default = "global" if (name, setting) == ("vertex", "region") else ""
        settings[setting] = settings[setting] or next(filter(None, map(found.get, names)), default)
        if not re.fullmatch(_SHAPES[setting], settings[setting], re.ASCII):
            fault = "a malformed" if settings[setting] else "no"
            advice = f"set {names[0]} or models.providers.{provider_id}.{setting}"
            return Cloud(name, problem=(f"{provider_id} has {fault} {setting}", advice))
    region, project = settings["region"], settings["project"]
    root = re.sub(r"(?<!/)(/openai|/anthropic)?(/v1)?/*$", "", settings["baseUrl"]) or _address(name, region)
    base_url = root + _PATHS[name][api].format(project=project, region=region)
    return Cloud(name, base_url, region, project, tuple(found.items()))


def _address(name: CloudName, region: str) -> str:
    match name, region:
        case "bedrock", _:
            return f"https://bedrock-runtime.{region}.amazonaws.com"
        case "bedrock-mantle", _:
            return f"https://bedrock-mantle.{region}.api.aws"
        case _, "global":
            return "https://aiplatform.googleapis.com"
        case _, "us" | "eu":
            return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{region}-aiplatform.googleapis.com"
