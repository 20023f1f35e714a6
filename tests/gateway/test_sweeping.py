"""What the gateway does every minute."""

from bot.runtime.expiry import RETENTION_INTERVAL_SECONDS as HOUR
from bot.runtime.expiry import Retention
from storage import retention


async def test_old_records_are_looked_through_once_an_hour(scene, monkeypatch):
    await scene.bot.start()
    services, cutoffs = scene.bot.services, []
    job, began = Retention(), scene.bot.now()
    monkeypatch.setattr(retention, "forget_before", lambda _, cutoff: cutoffs.append(cutoff))
    for seconds in (0, 60, HOUR + 1, HOUR + 60):
        monkeypatch.setattr(services.store, "clock", lambda now=began + seconds: now)
        await job.run(services)

    assert [round(it - cutoffs[0]) for it in cutoffs] == [0, HOUR + 1]
