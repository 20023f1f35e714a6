"""The tools that work on files, within the caller's reach."""

from bot.core.exposure import Exposure
from bot.tools.files.reading import read
from bot.tools.files.searching import glob, grep
from bot.tools.files.writing import confirm_edit, confirm_write, edit, write
from bot.tools.marking import names_saved_file
from bot.tools.tool import OutsideTool

TOOLS = (
    OutsideTool(read, read_only=True, brings=Exposure.PRIVATE, marks=names_saved_file),
    OutsideTool(write, brings=Exposure.NONE, confirms=confirm_write),
    OutsideTool(edit, brings=Exposure.PRIVATE, confirms=confirm_edit),
    OutsideTool(grep, read_only=True, brings=Exposure.PRIVATE, marks=names_saved_file),
    OutsideTool(glob, read_only=True, brings=Exposure.PRIVATE),
)
