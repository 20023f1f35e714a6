import pytest

from tests.harness import say
from tests.threads.acting import TASK


@pytest.fixture
def scene(scene):
    scene.model.script(TASK, say("Two flights"))
    return scene
