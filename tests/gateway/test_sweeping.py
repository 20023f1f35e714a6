"""What the gateway does every minute."""

from bot.runtime.scheduler import FORGET_SECONDS, SWEEP_SECONDS, Scheduler
from storage import retention


async def test_old_records_are_looked_through_once_an_hour(scene, monkeypatch):
    await scene.bot.start()
    services, cutoffs = scene.bot.services, []
    scheduler, began = Scheduler(services), scene.bot.now()
    monkeypatch.setattr(retention, "forget_before", lambda _, cutoff: cutoffs.append(cutoff))
    for seconds in (0, SWEEP_SECONDS, FORGET_SECONDS + 1, FORGET_SECONDS + SWEEP_SECONDS):
        monkeypatch.setattr(services.store, "clock", lambda now=began + seconds: now)
        await scheduler.sweep()

    assert [round(it - cutoffs[0]) for it in cutoffs] == [0, FORGET_SECONDS + 1]
