"""The bot's application in the Developer Portal."""

import discord

PORTAL = "https://discord.com/developers/applications"

_OWNING_ROLES = (discord.TeamMemberRole.admin, discord.TeamMemberRole.developer)


def owners_of(application: discord.AppInfo) -> list[discord.abc.User]:
    """Its owner, or those of its team who could reset the bot's token anyway."""
    if not (team := application.team):
        return [application.owner]
    joined = (it for it in team.members if it.membership_state == discord.TeamMembershipState.accepted)
    # No role stands for the team's owner.
    return [it for it in joined if it.role in _OWNING_ROLES or it.id == team.owner_id]
