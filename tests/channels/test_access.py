"""The rules of who is heard."""

import pytest

from bot.channels.discord.access import Speaker, needs_mention, refusal
from bot.config.loading import config_from
from bot.core.routes import Route

GUILD, CHANNEL, THREAD, OWNER, PERSON, ROLE, OTHER = (str(10**17 + number) for number in range(7))
DM = Route.direct("discord", "default", CHANNEL)
IN_CHANNEL = Route("discord", "default", CHANNEL, kind="channel", guild=GUILD)
IN_THREAD = Route("discord", "default", THREAD, kind="thread", guild=GUILD, parent=CHANNEL)


def guild(**rules):
    return {"guilds": {GUILD: rules}}


@pytest.fixture
def configured(tmp_path):
    def configured(settings):
        written = {"channels": {"discord": settings}, "commands": {"ownerAllowFrom": [OWNER]}}
        return config_from(written, state_dir=tmp_path, environ={"OPENAI_API_KEY": "never-sent-anywhere"})

    return configured


@pytest.mark.parametrize(
    ("settings", "route", "heard"),
    [
        ({}, DM, {OWNER}),
        ({}, IN_CHANNEL, {OWNER}),
        ({"allowFrom": [PERSON]}, DM, {PERSON}),
        ({"allowFrom": [PERSON]}, IN_CHANNEL, {OWNER}),
        ({"dmPolicy": "allowlist", "allowFrom": [PERSON]}, DM, {PERSON}),
        ({"dmPolicy": "open"}, DM, {OWNER, PERSON}),
        ({"dmPolicy": "disabled", "allowFrom": [PERSON]}, DM, set()),
        ({"groupPolicy": "open"}, IN_CHANNEL, {OWNER, PERSON}),
        ({"groupPolicy": "open"}, DM, {OWNER}),
        ({"groupPolicy": "open", **guild(users=[PERSON])}, IN_CHANNEL, {PERSON}),
        ({"groupPolicy": "open", "guilds": {OTHER: {}}}, IN_CHANNEL, set()),
        ({"groupPolicy": "open", "guilds": {OTHER: {}, "*": {}}}, IN_THREAD, {OWNER, PERSON}),
        ({"groupPolicy": "disabled", **guild()}, IN_CHANNEL, set()),
        (guild(), IN_CHANNEL, {OWNER, PERSON}),
        (guild(), DM, {OWNER}),
        ({"guilds": {OTHER: {}}}, IN_CHANNEL, set()),
        ({"guilds": {"*": {"users": [PERSON]}}}, IN_CHANNEL, {PERSON}),
        (guild(roles=[ROLE]), IN_CHANNEL, {PERSON}),
        (guild(roles=[OTHER]), IN_CHANNEL, set()),
        (guild(users=[OWNER], roles=[ROLE]), IN_CHANNEL, {OWNER, PERSON}),
        (guild(channels={OTHER: {}}), IN_CHANNEL, set()),
        (guild(channels={OTHER: {}}), IN_THREAD, set()),
        (guild(channels={CHANNEL: {}}), IN_THREAD, {OWNER, PERSON}),
        (guild(channels={"*": {}, CHANNEL: {"enabled": False}}), IN_THREAD, set()),
        (guild(channels={CHANNEL: {"users": [PERSON]}}), IN_THREAD, {PERSON}),
        (guild(roles=[ROLE], channels={CHANNEL: {"users": [OWNER]}}), IN_CHANNEL, {OWNER}),
        (guild(users=[OWNER], channels={CHANNEL: {"users": []}}), IN_CHANNEL, {OWNER}),
    ],
)
def test_who_is_heard(configured, settings, route, heard):
    config, speakers = configured(settings), (Speaker(OWNER), Speaker(PERSON, [ROLE]))

    assert {speaker.id for speaker in speakers if not refusal(config, route, speaker)} == heard


@pytest.mark.parametrize(
    ("settings", "route", "advice"),
    [
        ({}, DM, f'add "{PERSON}" to channels.discord.allowFrom'),
        ({}, IN_CHANNEL, f'add "{GUILD}": {{users: ["{PERSON}"]}} to channels.discord.guilds'),
        (guild(users=[OWNER]), IN_THREAD, f'add "{PERSON}" to channels.discord.guilds.{GUILD}.users'),
        (guild(channels={OTHER: {}}), IN_THREAD, f'add "{CHANNEL}": {{enabled: true}}'),
        (guild(channels={THREAD: {"users": [OWNER]}}), IN_THREAD, f"channels.{THREAD}.users"),
    ],
)
def test_a_refusal_names_the_line_that_would_admit_the_person(configured, settings, route, advice):
    assert advice in refusal(configured(settings), route, Speaker(PERSON))


@pytest.mark.parametrize(
    ("settings", "route", "needed"),
    [
        ({}, DM, False),
        ({}, IN_CHANNEL, True),
        (guild(), IN_THREAD, True),
        (guild(requireMention=False, channels={CHANNEL: {}}), IN_CHANNEL, False),
        (guild(channels={CHANNEL: {"requireMention": False}}), IN_THREAD, False),
        (guild(requireMention=False, channels={CHANNEL: {"requireMention": True}}), IN_CHANNEL, True),
    ],
)
def test_where_a_mention_is_needed(configured, settings, route, needed):
    assert needs_mention(configured(settings), route) == needed
