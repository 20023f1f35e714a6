"""Where a run's own words go."""

from dataclasses import replace

from bot.config.config import Config
from bot.core.routes import decode_route
from bot.core.sanitising import is_silent
from bot.sessions import posts
from storage import runs
from storage.tables import Run, Session
from storage.transaction import Transaction


def say(tx: Transaction, config: Config, session: Session, run: Run, text: str) -> None:
    """Posts sanitised text, unless a sub-agent says it. Chosen silence counts as an answer."""
    if not text:
        return
    runs.note(tx, run, shown=True)
    if session.depth or is_silent(text):
        return
    route = decode_route(run.route)
    if route.reports and run.hands_over and not run.asked:
        text += f"\n-# From https://discord.com/channels/{route.guild}/{route.target}"
        route = replace(route, target=route.reports, parent=route.target, reports="")
    posts.post(tx, config, run, text, source=run.id, route=route.encode())
