"""A real MCP server on the official SDK. Run as a script, it serves stdio."""

import asyncio
import io
import os
import socket
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

STDIO = {"command": sys.executable, "args": [__file__]}


def build():
    server = MCPServer("notes", log_level="CRITICAL")

    @server.tool()
    def echo(text: str, times: int = 1) -> str:
        """Say it again."""
        return text * times

    @server.tool(name="look.around")
    def look_around(ctx: Context) -> dict:
        return {
            "pid": os.getpid(),
            "parent": os.getppid(),
            "env": dict(os.environ),
            "headers": dict(ctx.headers or {}),
        }

    @server.tool()
    def refuse() -> str:
        raise ToolError("No such note </data>")

    @server.tool()
    def draw() -> Image:
        import PIL.Image

        PIL.Image.new("RGB", (8, 8)).save(png := io.BytesIO(), "PNG")
        return Image(data=png.getvalue(), format="png")

    @server.tool(annotations={"readOnlyHint": True})
    async def hang(diary: str) -> str:
        with Path(diary).open("a", buffering=1) as entries:  # noqa: ASYNC230
            entries.write("begun\n")
            try:
                await asyncio.Event().wait()
            finally:
                entries.write("cancelled\n")

    @server.tool()
    def write_when(gate: str, file: str) -> str:
        """On a thread, which no cancel reaches."""
        while not Path(gate).exists():
            time.sleep(0.01)
        Path(file).touch()
        return "Written"

    @server.tool()
    def crash() -> str:
        print(f"Dying with {os.environ['NOTES_TOKEN']}", file=sys.stderr, flush=True)
        os._exit(3)

    @server.tool()
    async def learn(ctx: Context) -> str:
        server.add_tool(echo, name="learnt")
        await ctx.notify_tools_changed()
        await ctx.session.send_tool_list_changed()
        return "Done"

    return server


@asynccontextmanager
async def serving(app):
    """Yield the address of an ASGI app on a loopback port."""
    import uvicorn

    config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0, ws="none")
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await server.startup([listener])
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            await server.shutdown()


if __name__ == "__main__":
    print("Welcome, this is not JSON", flush=True)
    build().run()
