"""Connecting to PostgreSQL, which may be behind a pooler, and may stop answering.

A pooler such as PgBouncer gives each transaction whichever session is free, so nothing is kept in a
session: no prepared statement, no setting and no lock.

A server that is frozen keeps its sockets open, and sounds just like one that is busy with a long
query. No time limit can tell them apart. So while an answer is late, a second connection asks
whether the server still responds, and the wait goes on for as long as it does.
"""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

import psycopg
from psycopg.errors import CancellationTimeout, ConnectionTimeout
from sqlalchemy import URL, Engine, create_engine, event

_Result = TypeVar("_Result")
_Steps = Generator[Any, Any, _Result]
_FIRST_PROBE, _MOST_BETWEEN_PROBES, _SECONDS_TO_CANCEL = 2.0, 10.0, 2.0
_SECONDS_TO_CONNECT = 5, 10
# The system notices a link that is cut, even if new connections get through.
_KEEPALIVES = {"keepalives_idle": "15", "keepalives_interval": "5", "keepalives_count": "3"}
_IS_IDLE = """
    SELECT 1 FROM pg_stat_activity
    WHERE pid = %s AND state LIKE 'idle%%' AND state_change < now() - %s * interval '1 second'
"""


def engine_at(url: URL, patience: float) -> Engine:
    least, most = _SECONDS_TO_CONNECT
    timeout = round(min(max(patience, least), most))
    query = {"connect_timeout": str(timeout), **_KEEPALIVES, **url.query}
    engine = create_engine(
        url.set(drivername="postgresql+psycopg", query=query),
        connect_args={"prepare_threshold": None},
        pool_pre_ping=True,
        pool_timeout=patience,
    )

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, arguments: Any, options: Any) -> Any:
        connection = ProbingConnection.connect(*arguments, **options)
        connection.connect_again = partial(_ImpatientConnection.connect, *arguments, **options)
        return connection

    return engine


class _SilenceError(psycopg.OperationalError):
    def __init__(self) -> None:
        super().__init__("the server has stopped answering")


class _TimedConnection(psycopg.Connection[Any]):
    """It closes itself once ``gives_up`` says so, which is asked when the server is silent."""

    def gives_up(self, silent_for: float) -> bool:
        raise NotImplementedError

    def wait(self, gen: _Steps[_Result], *arguments: Any, **options: Any) -> _Result:
        try:
            return super().wait(self._timed(gen), *arguments, **options)
        except _SilenceError:
            self.close()
            raise

    def cancel_safe(self, *, timeout: float = _SECONDS_TO_CANCEL) -> None:
        """Ctrl-C cancels the query, and does not wait long for a server that takes no notice."""
        try:
            super().cancel_safe(timeout=min(timeout, _SECONDS_TO_CANCEL))
        except CancellationTimeout:
            self.close()

    def _timed(self, steps: _Steps[_Result]) -> _Steps[_Result]:
        """Pass on each step. Several times a second, psycopg says whether the socket is ready."""
        heard_at = time.monotonic()
        ask_after = _FIRST_PROBE
        is_lost = False
        try:
            step = next(steps)
            while True:
                if ready := (yield step):
                    heard_at, ask_after, is_lost = time.monotonic(), _FIRST_PROBE, False
                elif is_lost:  # and the answer did not come while that was found out
                    raise _SilenceError
                elif (silent_for := time.monotonic() - heard_at) > ask_after:
                    is_lost = self.gives_up(silent_for)
                    ask_after = silent_for + min(silent_for, _MOST_BETWEEN_PROBES)
                step = steps.send(ready)
        except StopIteration as end:
            result: _Result = end.value
            return result


class _ImpatientConnection(_TimedConnection):
    def gives_up(self, silent_for: float) -> bool:
        return silent_for > _MOST_BETWEEN_PROBES


class ProbingConnection(_TimedConnection):
    connect_again: Callable[[], _ImpatientConnection]
    may_fill_the_pool = False
    """Others wait for this transaction, so a pooler may have no session left for a probe."""

    def gives_up(self, silent_for: float) -> bool:
        """A session that has been idle all this while has not even read the query."""
        try:
            with closing(self.connect_again()) as probe:
                if self.may_fill_the_pool:
                    return False
                return bool(probe.execute(_IS_IDLE, [self.info.backend_pid, silent_for]).rowcount)
        except (ConnectionTimeout, _SilenceError):
            return True
        except psycopg.Error:  # a refusal, such as for too many clients, is an answer too
            return False
