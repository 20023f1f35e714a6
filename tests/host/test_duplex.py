import subprocess
import sys

# In a process of its own, on the gateway's event loop: a fault here aborts the whole process.
LEAVING = """
import asyncio, os, pathlib, uvloop
from bot.host import duplex

async def main():
    duplex.FAREWELL_SECONDS = 0.01
    async with duplex.talking_to(
        ["sleep", "60"], cwd=pathlib.Path(), environment={"PATH": os.defpath}, stderr=len, most_line_bytes=9
    ) as program:
        program.writer.write(bytes(1_000_000))
    print(program.process.ending)

uvloop.run(main())
"""


def test_a_program_that_has_not_read_its_input_can_be_left():
    assert subprocess.check_output([sys.executable, "-c", LEAVING], text=True) == "killed\n"
