"""The tools that work on files, within the caller's reach."""

from bot.tools.files.reading import read
from bot.tools.files.searching import glob, grep
from bot.tools.files.writing import edit, write
from bot.tools.tool import OutsideTool

TOOLS = (
    OutsideTool(read, read_only=True),
    OutsideTool(write),
    OutsideTool(edit),
    OutsideTool(grep, read_only=True),
    OutsideTool(glob, read_only=True),
)
