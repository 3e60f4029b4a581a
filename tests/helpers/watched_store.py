"""Small hand-made stores for the watchdog's tests, with a clock that the test moves."""

from datetime import UTC, datetime, timedelta
from itertools import count

from heeler import AgentTrace
from heeler_monitor._watchdog.incidents import incidents_of
from heeler_monitor._watchdog.inspection import Inspector


class Scene:
    def __init__(self, store):
        self.store, self.database = store, store._database
        self.now, self._numbers = datetime.now(UTC), count()

    def add(self, runs=1, *, ago=1, every=1, agent="support", size=500, ask=None, **fields):
        """Save runs ``every`` minutes apart, the last of them ``ago`` minutes ago."""
        if fields.get("error"):
            fields["status"], size = "error", None
        fields = {"total_latency_ms": 2000, **fields}
        traces = [
            AgentTrace(
                ask or f"Question {(number := next(self._numbers))}",
                None if size is None else "x" * size,
                id=f"run-{next(self._numbers) if ask else number}",
                name=agent,
                started_at=self.now - timedelta(minutes=ago + every * back),
                **fields,
            )
            for back in reversed(range(runs))
        ]
        self.store.save(traces)
        return traces[-1].id

    def history(self, runs=40, **fields):
        """Irregular, so that the agent is not expected at any time."""
        self.add(runs // 2, ago=3000, every=7, **fields)
        self.add(runs // 2, ago=130, every=7, **fields)

    def wait(self, **period):
        self.now += timedelta(**period)

    def check(self, **settings):
        """Make a pass, and return the kinds of the incidents that are then open."""
        self.wait(microseconds=1)
        self.seen = Inspector(self.database, **settings).inspect(self.now)
        return sorted(incident.kind for incident in self.incidents if not incident.recovered_at)

    @property
    def incidents(self):
        return incidents_of(self.database)
