from datetime import UTC, datetime
from types import SimpleNamespace

from heeler_monitor._ui.charts import read_stats
from helpers.stored_runs import ago, run


def test_an_unended_run_is_in_the_total_but_not_in_the_mean(store, database):
    done = run("a", total_tokens=900, total_latency_ms=50)
    store.save([done, run("b", answer=None, status="incomplete", total_tokens=100)])
    start = ago(hours=1)
    end = datetime.now(UTC)
    period = SimpleNamespace(start=start, end=end, slot=end - start, slots=1, starts=[start])
    with database.reading() as connection:
        whole, _ = read_stats(connection, "support", period)
    assert (whole.tokens.value, whole.tokens.total, whole.median_ms.value) == (900, 1000, 50)
