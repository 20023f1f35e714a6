"""The REST routes about the bot itself: its user, application, commands, guild and DMs."""

from tests.harness.discord import limits
from tests.harness.discord.entities import User, snowflake
from tests.harness.discord.errors import Code, require

CHAT_INPUT = 1


def get_own_user(state, call):
    return state.bot.payload()


def get_application(state, call):
    application = {
        "id": str(state.bot.id),
        "name": state.bot.name,
        "description": "",
        "icon": None,
        "bot_public": False,
        "bot_require_code_grant": False,
        "verify_key": "",
        "flags": state.application_flags,
        "owner": state.owner.payload(),
    }
    return application | (_team_fields(state.team, state.team_fields) if state.team else {})


def _team_fields(users, fields):
    # The owner of a team's application is a stand-in user with the team's id.
    stand_in = User("team")
    team = {
        "id": str(stand_in.id),
        "name": stand_in.name,
        "icon": None,
        "owner_user_id": str(users[0].id),
        "members": [
            {"user": user.payload(), "membership_state": 2, "role": "admin"} | fields.get(user.id, {})
            for user in users
        ],
    }
    return {"owner": stand_in.payload(), "team": team}


def get_commands(state, call):
    return list(state.commands.get(call.params.get("guild"), {}).values())


def sync_commands(state, call):
    limits.at_most(100, call.body, "commands")
    for command in call.body:
        if command.get("type", CHAT_INPUT) == CHAT_INPUT:
            limits.check_command(command)
    guild = call.params.get("guild")
    stamp = {"application_id": str(state.bot.id), "guild_id": guild, "description": ""}
    state.commands[guild] = {each["name"]: stamp | each | {"id": str(snowflake())} for each in call.body}
    return get_commands(state, call)


def get_user(state, call):
    return _find_user(state, call.params["user"], Code.UNKNOWN_USER).payload()


def get_member(state, call):
    user = _find_user(state, call.params["user"], Code.UNKNOWN_MEMBER)
    require(user.is_in_guild, Code.UNKNOWN_MEMBER)
    return user.member_payload()


def open_dm(state, call):
    return state.dm(_find_user(state, call.body["recipient_id"], Code.UNKNOWN_USER)).payload()


def _find_user(state, user_id, code):
    require(int(user_id) in state.users, code)
    return state.users[int(user_id)]


def get_guild(state, call):
    require(
        (guild_id := int(call.params["guild"])) in {state.guild_id, *state.other_guild_ids},
        Code.MISSING_ACCESS,
    )
    return state.guild_payload(guild_id)


def list_guilds(state, call):
    return [state.guild_payload()] if int(call.query.get("after", 0)) < state.guild_id else []


def list_channels(state, call):
    return get_guild(state, call)["channels"]


def list_active_threads(state, call):
    return {"threads": get_guild(state, call)["threads"], "members": []}


ROUTES = {
    "GET /users/@me": get_own_user,
    "GET /users/@me/guilds": list_guilds,
    "POST /users/@me/channels": open_dm,
    "GET /users/{user}": get_user,
    "GET /oauth2/applications/@me": get_application,
    "GET /applications/@me": get_application,
    "GET /applications/{application}/commands": get_commands,
    "PUT /applications/{application}/commands": sync_commands,
    "GET /applications/{application}/guilds/{guild}/commands": get_commands,
    "PUT /applications/{application}/guilds/{guild}/commands": sync_commands,
    "GET /guilds/{guild}": get_guild,
    "GET /guilds/{guild}/channels": list_channels,
    "GET /guilds/{guild}/threads/active": list_active_threads,
    "GET /guilds/{guild}/members/{user}": get_member,
}
