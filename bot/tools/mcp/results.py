"""What a server answered, as the model gets it: bounded, and fenced as untrusted. Call it off the loop."""

from base64 import b64decode

import orjson
from mcp_types import (
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

from bot.config.config import Config
from bot.core.errors import UserError
from bot.core.quoting import as_data
from bot.models import images
from bot.tools.tool import Illustrated, Output

MOST_CHARACTERS = 30_000
MOST_ERROR_CHARACTERS = 2000
MOST_IMAGES = 4


def output_of(result: CallToolResult, config: Config) -> Output:
    kept: list[str] = []
    texts = [_text_of(block, config, kept) for block in result.content]
    # A server that sends both says the same twice.
    has_text = any(isinstance(block, TextContent) and block.text for block in result.content)
    if result.structured_content is not None and not has_text:
        texts.append(orjson.dumps(result.structured_content).decode())
    text = "\n".join(filter(None, texts))
    if result.is_error:
        raise failure(text, config)
    fenced = _fenced(text, MOST_CHARACTERS, config) if text else "The tool returned nothing."
    return Illustrated(fenced, tuple(kept)) if kept else fenced


def failure(said: str, config: Config) -> UserError:
    return UserError(f"The server reported an error.\n{_fenced(said, MOST_ERROR_CHARACTERS, config)}")


def _fenced(text: str, most: int, config: Config) -> str:
    text = config.redact.known(text)  # before the cut, which could part a secret
    cut = f"\n[Cut at {most} of {len(text)} characters.]" if len(text) > most else ""
    return as_data(text[:most]) + cut


def _text_of(block: ContentBlock, config: Config, kept_images: list[str]) -> str:
    match block:
        case TextContent(text=text) | EmbeddedResource(resource=TextResourceContents(text=text)):
            return text
        case ResourceLink():
            return f"{block.name}: {block.uri}"
        case ImageContent() if len(kept_images) < MOST_IMAGES:
            try:
                kept_images.append(images.keep(config.state_dir, b64decode(block.data)))
            except (UserError, ValueError):
                return "(unreadable image left out)"
            return f"(image {len(kept_images)})"
    return f"({block.type} left out)"
