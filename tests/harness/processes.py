"""Looking at processes, any of which may end while it is looked at."""

from contextlib import suppress

import psutil


def children_running(module, parent=None):
    found = []
    for child in psutil.Process(parent).children():
        with suppress(psutil.NoSuchProcess):
            if module in child.cmdline():
                found.append(child)
    return found


def has_ended(pid):
    """An orphan stays a zombie where nothing reaps it, as in some containers."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def variables_of(process):
    try:
        return process.environ()
    except psutil.NoSuchProcess:
        return {}
