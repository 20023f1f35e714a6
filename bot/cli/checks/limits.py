"""Which kind of limit holds a command, and whether the disk leaves it room."""

import os
import sys
from collections.abc import Iterator

from bot.cli.checks.finding import Finding
from bot.config.config import Config
from bot.gateway.address import look_up
from bot.host import cgroups
from bot.host.disk import MB, RESERVE_KEY, disks_of
from bot.host.resources import memory_mb
from bot.tools.shell import rules


def check_limits(config: Config) -> Iterator[Finding]:
    settings = rules.settings_of(config, config.default_agent)
    amounts = (
        (memory_mb(settings), "MB of memory"),
        (settings.max_processes, "processes"),
        (settings.max_file_mb, "MB in one file"),
    )
    listed = ", ".join(f"{amount or 'unlimited'} {what}" for amount, what in amounts)
    # A service has a cgroup of its own, which says nothing about this terminal's.
    pid = (gateway := look_up(config.state_dir)) and gateway.pid
    whose = "A command of the running gateway gets" if pid else "With a bot started here, a command gets"
    if cgroups.available(pid or os.getpid()):
        yield Finding("limits", "ok", f"{whose} a cgroup: {listed}.")
    elif sys.platform != "linux":
        yield Finding("limits", "ok", f"{whose} rlimits, of which only the one on file size holds here.")
    elif os.getuid() == 0:
        message = f"{whose} rlimits: {listed}. But the limit on processes does not bind root."
        yield Finding("limits", "warning", message, "Run the bot as another user, or as a systemd service.")
    else:
        yield Finding("limits", "ok", f"{whose} rlimits: {listed}. Memory is counted for each process.")
    folders = (config.state_dir, *(agent.workspace for agent in config.agents_by_id.values()))
    for disk in disks_of(folders, settings.disk_reserve_mb):
        if not disk.room:
            message = f"Agents cannot write files: under {disk.reserve // MB} MB are free on {disk.folder}."
            yield Finding("limits", "warning", message, f"Remove files, or lower {RESERVE_KEY}.")
