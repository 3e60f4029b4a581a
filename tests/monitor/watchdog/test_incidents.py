from dataclasses import asdict
from datetime import timedelta

from heeler_monitor._store.tables import incidents
from heeler_monitor._watchdog.incidents import Incident, incidents_of
from helpers.stored_runs import ago


def keep(database, message, *, agent="support", opened, recovered=None):
    time = ago(days=opened)
    incident = Incident(
        agent=agent,
        action="run",
        is_tool=False,
        kind="latency",
        message=message,
        trace_id="t",
        opened_at=time,
        recovered_at=recovered and ago(days=recovered),
        began_at=time,
        judged_until=time,
    )
    row = {name: value for name, value in asdict(incident).items() if name != "id"}
    with database.writing() as connection:
        connection.execute(incidents.insert(), row)


def test_open_incidents_come_first_and_only_old_recovered_ones_are_pruned(database, store):
    keep(database, "old and over", opened=60, recovered=50)
    keep(database, "old and open", opened=55)
    keep(database, "just over", opened=40, recovered=1)
    keep(database, "another's", agent="mail", opened=2)

    def messages(*arguments):
        return [incident.message for incident in incidents_of(database, *arguments)]

    assert messages() == ["another's", "old and open", "just over", "old and over"]
    assert messages("support", 2) == ["old and open", "just over"]
    store.prune(timedelta(days=30))
    assert messages("support") == ["old and open", "just over"]
