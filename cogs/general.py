"""`/help`, `/status`, `/tools`, `/search`, `/usage`, `/undo`, `/cron`, `/runs` and `/network`."""

from discord import app_commands
from discord.ext import commands

from bot.channels.discord.answering import Interaction, completer, respond
from bot.channels.discord.client import Client
from bot.commands import catalogue, cron, network, reports, runs, search, undo, usage
from bot.sessions.usage.report import DEFAULT_DAYS

JOB = "Its id or name"

complete_jobs = completer(cron.suggest_jobs)


class General(commands.Cog):
    """Commands that belong to no group."""

    @app_commands.command(description=catalogue.show_help.description)
    async def help(self, interaction: Interaction) -> None:
        await respond(interaction, catalogue.show_help)

    @app_commands.command(description=reports.status.description)
    async def status(self, interaction: Interaction) -> None:
        await respond(interaction, reports.status)

    @app_commands.command(description=reports.tools.description)
    async def tools(self, interaction: Interaction) -> None:
        await respond(interaction, reports.tools)

    @app_commands.command(description=search.search.description)
    @app_commands.describe(query='Words that must all be there, or a "phrase"')
    async def search(self, interaction: Interaction, query: str) -> None:
        await respond(interaction, search.search, query=query)

    @app_commands.command(description=usage.usage.description)
    @app_commands.describe(days=f"How many days to cover, up to today (default: {DEFAULT_DAYS})")
    async def usage(self, interaction: Interaction, days: int = DEFAULT_DAYS) -> None:
        await respond(interaction, usage.usage, days=days)

    @app_commands.command(description=undo.undo.description)
    @app_commands.describe(
        run='Which run (default: the latest), or "list"',
        preview="Only say what would happen",
        force="Also take back files that others have changed",
    )
    @app_commands.autocomplete(run=completer(undo.suggest_runs))
    async def undo(
        self, interaction: Interaction, run: str | None = None, preview: bool = False, force: bool = False
    ) -> None:
        await respond(interaction, undo.undo, run=run, preview=preview, force=force)


class Cron(commands.GroupCog, name="cron", description=cron.commands.groups["cron"]):
    """The `/cron` group."""

    @app_commands.command(name="list", description=cron.list_jobs.description)
    async def list_jobs(self, interaction: Interaction) -> None:
        await respond(interaction, cron.list_jobs)

    @app_commands.command(description=cron.run.description)
    @app_commands.describe(job=JOB)
    @app_commands.autocomplete(job=complete_jobs)
    async def run(self, interaction: Interaction, job: str) -> None:
        await respond(interaction, cron.run, job=job)

    @app_commands.command(description=cron.pause.description)
    @app_commands.describe(job=JOB)
    @app_commands.autocomplete(job=complete_jobs)
    async def pause(self, interaction: Interaction, job: str) -> None:
        await respond(interaction, cron.pause, job=job)

    @app_commands.command(description=cron.resume.description)
    @app_commands.describe(job=JOB)
    @app_commands.autocomplete(job=complete_jobs)
    async def resume(self, interaction: Interaction, job: str) -> None:
        await respond(interaction, cron.resume, job=job)

    @app_commands.command(description=cron.remove.description)
    @app_commands.describe(job=JOB)
    @app_commands.autocomplete(job=complete_jobs)
    async def remove(self, interaction: Interaction, job: str) -> None:
        await respond(interaction, cron.remove, job=job)


class Runs(commands.GroupCog, name="runs", description=runs.commands.groups["runs"]):
    """The `/runs` group."""

    @app_commands.command(name="list", description=runs.list_runs.description)
    async def list_runs(self, interaction: Interaction) -> None:
        await respond(interaction, runs.list_runs)

    @app_commands.command(description=runs.stop.description)
    @app_commands.describe(target="An id, a person, or all")
    @app_commands.autocomplete(target=completer(runs.suggest_work))
    async def stop(self, interaction: Interaction, target: str) -> None:
        await respond(interaction, runs.stop, target=target)


class Network(commands.GroupCog, name="network", description=network.commands.groups["network"]):
    """The `/network` group."""

    @app_commands.command(name="list", description=network.list_sites.description)
    async def list_sites(self, interaction: Interaction) -> None:
        await respond(interaction, network.list_sites)

    @app_commands.command(description=network.allow.description)
    @app_commands.describe(site="Such as docs.python.org")
    async def allow(self, interaction: Interaction, site: str) -> None:
        await respond(interaction, network.allow, site=site)

    @app_commands.command(description=network.revoke.description)
    @app_commands.describe(site="An allowed site")
    @app_commands.autocomplete(site=completer(network.suggest_sites))
    async def revoke(self, interaction: Interaction, site: str) -> None:
        await respond(interaction, network.revoke, site=site)


async def setup(client: Client) -> None:
    for cog in (General(), Cron(), Runs(), Network()):
        await client.add_cog(cog)
