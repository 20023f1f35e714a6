"""The bot's application in the Developer Portal."""

import discord

PORTAL = "https://discord.com/developers/applications"


def owners_of(application: discord.AppInfo) -> list[discord.abc.User]:
    members = application.team.members if application.team else []
    joined = [it for it in members if it.membership_state == discord.TeamMembershipState.accepted]
    return [*joined] or [application.owner]
