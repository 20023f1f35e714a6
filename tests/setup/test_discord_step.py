import pytest

from tests.harness.newcomer import option

KEY = "found-in-the-environment"


@pytest.fixture(autouse=True)
def _a_key(newcomer):
    newcomer.env["ANTHROPIC_API_KEY"] = KEY


async def test_a_token_and_two_enters_give_a_bot_that_hears_only_its_owner(newcomer, discord_server):
    done = await newcomer.run("setup", "--no-start", answers=[discord_server.token, "", ""])

    account = newcomer.config().accounts["default"]
    assert (done.code, account.token.get_secret_value()) == (0, discord_server.token)
    assert (account.allow_from, account.guilds) == ((), {})
    assert newcomer.config().api_key("main", "anthropic") == KEY
    assert newcomer.hidden == [discord_server.token]
    for secret in (discord_server.token, KEY):
        assert secret not in done.stdout + newcomer.config_path.read_text()
    assert '// As "provider/id"' in newcomer.config_path.read_text()
    modes = {path.name: path.stat().st_mode & 0o777 for path in newcomer.home.rglob("*")}
    assert modes == {".threadwright": 0o700, "config.json5": 0o600, ".env": 0o600}
    assert not discord_server.gateway.sessions


async def test_a_wrong_token_is_explained_and_asked_for_again(newcomer, discord_server):
    answers = ["the-client-secret", "tökén…", f' "Bot {discord_server.token}" ', "", ""]
    done = await newcomer.run("setup", "--no-start", answers=answers)

    assert (done.code, done.stdout.count("Discord refused the bot token.")) == (0, 2)


async def test_a_stale_token_in_the_environment_does_not_hide_the_new_one(newcomer, discord_server):
    newcomer.env["DISCORD_BOT_TOKEN"] = "reset-long-ago"
    await newcomer.run("setup", "--no-start", answers=[discord_server.token, "", ""])

    assert (await newcomer.run("doctor")).code == 0


async def test_setup_waits_until_the_intent_is_on(newcomer, discord_server):
    discord_server.message_content_intent = False

    def switch_it_on(screen):
        assert screen.count(f"/applications/{discord_server.bot.id}/bot") == 2
        discord_server.message_content_intent = True
        return ""

    done = await newcomer.run("setup", "--no-start", answers=[discord_server.token, "", switch_it_on, "", ""])

    assert "intent is on" in done.stdout


async def test_a_bot_in_no_server_gets_its_invite_link(newcomer, discord_server):
    discord_server.guild_id = 0  # the listing holds only servers above that id
    done = await newcomer.run("setup", "--no-start", answers=[discord_server.token, "", "later", "", ""])

    link = f"client_id={discord_server.bot.id}&scope=bot+applications.commands&permissions=309239073856"
    assert (done.code, done.stdout.count(link)) == (0, 2)
    assert "Everyone in" not in done.stdout


async def test_named_people_are_looked_up_and_heard_beside_the_owner(newcomer, discord_server):
    people = ["member", "12345", f"{discord_server.member.mention},"]
    answers = [discord_server.token, option("Me, and people"), *people, ""]
    done = await newcomer.run("setup", "--no-start", answers=answers)

    account = newcomer.config().accounts["default"]
    heard = (str(discord_server.owner.id), str(discord_server.member.id))
    assert (account.allow_from, account.guilds["*"].users) == (heard, heard)
    assert done.stdout.count("Nobody has the id") == 2


async def test_everyone_means_only_the_servers_that_the_bot_is_in_now(newcomer, discord_server):
    await newcomer.run("setup", "--no-start", answers=[discord_server.token, "9", option("Everyone"), ""])

    account = newcomer.config().accounts["default"]
    assert (list(account.guilds), account.allow_from) == ([str(discord_server.guild_id)], ())


async def test_unattended_setup_takes_its_secrets_from_the_environment(newcomer, discord_server):
    newcomer.env["DISCORD_BOT_TOKEN"] = discord_server.token
    done = await newcomer.run("setup", "--yes", "--allow", discord_server.member.id)

    account = newcomer.config().accounts["default"]
    assert (done.code, account.token.get_secret_value()) == (0, discord_server.token)
    assert str(discord_server.member.id) in account.allow_from


@pytest.mark.parametrize(
    ("flags", "token", "code", "hint"),
    [([], "", 2, "--yes"), (["--yes"], "", 2, "--no-discord"), (["--yes"], "wrong", 1, "Reset Token")],
)
async def test_without_a_terminal_a_fault_is_one_line_and_writes_nothing(newcomer, flags, token, code, hint):
    newcomer.env["DISCORD_BOT_TOKEN"] = token
    done = await newcomer.run("setup", *flags)

    assert (done.code, done.stderr.count("\n"), hint in done.stderr) == (code, 1, True)
    assert not newcomer.files()


async def test_discord_can_be_added_later(newcomer, discord_server):
    await newcomer.run("setup", "--yes", "--no-discord")
    await newcomer.run("setup", "--no-start", answers=[discord_server.token, "", option("Keep anthropic/")])

    assert newcomer.config().accounts["default"].token
