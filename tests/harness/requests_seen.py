"""Waiting for words to reach the model, where no script is needed."""


async def request_with(scene, words):
    """The first request that holds `words`."""

    def found():
        return next((request for request in scene.model.requests if words in str(request.messages)), None)

    return await scene.eventually(found, f"a request with {words!r}")
