import pytest

from tests.harness.acting import slash


@pytest.fixture(params=["slash", "typed"])
def run(request, scene):
    """Runs a command one way or the other, and returns its answer. Give options in their typed order."""

    async def as_slash(command, by=None, **options):
        return await slash(scene, command, by=by, **options)

    async def typed(command, by=None, **options):
        flags = {"label", "thinking", "limit", "tools"} | ({"model"} if command != "model" else set())
        words = [f"--{name} {value}" if name in flags else value for name, value in options.items()]
        earlier = len(scene.discord.posts())
        scene.discord.mention(" ".join([f"/{command}", *words]), by=by)
        return (await scene.discord.wait_for_posts(earlier + 1))[earlier].text

    return as_slash if request.param == "slash" else typed
