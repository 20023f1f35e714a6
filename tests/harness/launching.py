"""A tool that asks before each call."""

from bot.core.arguments import Arguments
from bot.core.questions import Question
from bot.tools.tool import OutsideTool
from tests.harness.model.steps import call, say


class Order(Arguments):
    text: str


def add_launch(scene):
    """Gives the bot a `launch` tool that always asks, and returns the list of what it has run."""
    done = []

    async def launch(caller, arguments: Order):
        done.append(arguments.text)
        return "Launched"

    async def asks(caller, arguments):
        return Question("launch something", arguments.text, "tools.launch.mode")

    scene.bot.tools["launch"] = OutsideTool(launch, asks=asks)
    return done


def launch(text):
    return call("launch", {"text": text})


def report(request):
    return say(f"Told: {' '.join(request.tool_results)}")
