"""Connecting to PostgreSQL, which may be behind a pooler, and may stop answering.

A pooler such as PgBouncer gives each transaction whichever session is free, so nothing is kept in a
session: no prepared statement, no setting and no lock.

A server that is frozen keeps its sockets open, and looks just like one that is busy with a long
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
_SECONDS_TO_FIRST_PROBE = 2.0
_MOST_SECONDS_BETWEEN_PROBES = 10.0
_SECONDS_TO_CANCEL = 2.0
_LEAST_SECONDS_TO_CONNECT = 5
_MOST_SECONDS_TO_CONNECT = 10
# TCP keepalives notice a dropped connection, which a probe on a new connection would miss.
_KEEPALIVES = {"keepalives_idle": "15", "keepalives_interval": "5", "keepalives_count": "3"}
_IS_IDLE = """
    SELECT 1 FROM pg_stat_activity
    WHERE pid = %s AND state LIKE 'idle%%' AND state_change < now() - %s * interval '1 second'
"""


def engine_at(url: URL, timeout: float) -> Engine:
    """Return an engine whose connections notice a frozen server. The URL's own options win."""
    to_connect = min(max(timeout, _LEAST_SECONDS_TO_CONNECT), _MOST_SECONDS_TO_CONNECT)
    query = {"connect_timeout": str(round(to_connect)), **_KEEPALIVES, **url.query}
    engine = create_engine(
        url.set(drivername="postgresql+psycopg", query=query),
        connect_args={"prepare_threshold": None},
        pool_pre_ping=True,
        pool_timeout=timeout,
    )

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, arguments: Any, options: Any) -> Any:
        connection = _StoreConnection.connect(*arguments, **options)
        connection.connect_again = partial(_ProbeConnection.connect, *arguments, **options)
        return connection

    return engine


class _SilenceError(psycopg.OperationalError):
    def __init__(self) -> None:
        super().__init__("the server has stopped answering")


class _TimedConnection(psycopg.Connection[Any]):
    """A connection that closes when the server is silent and ``gives_up`` says to stop waiting."""

    def gives_up(self, silent_for: float) -> bool:
        raise NotImplementedError

    def wait(self, gen: _Steps[_Result], *arguments: Any, **options: Any) -> _Result:
        try:
            return super().wait(self._timed(gen), *arguments, **options)
        except _SilenceError:
            self.close()
            raise

    def cancel_safe(self, *, timeout: float = _SECONDS_TO_CANCEL) -> None:
        """Cancel the query, as on Ctrl-C. Close the connection if the server does not react."""
        try:
            super().cancel_safe(timeout=min(timeout, _SECONDS_TO_CANCEL))
        except CancellationTimeout:
            self.close()

    def _timed(self, steps: _Steps[_Result]) -> _Steps[_Result]:
        """Wrap psycopg's generator for one operation, and time the server's silences.

        psycopg resumes the generator several times a second, saying whether the socket is ready.
        """
        heard_at = time.monotonic()
        probe_after = _SECONDS_TO_FIRST_PROBE
        is_lost = False
        try:
            step = next(steps)
            while True:
                ready = yield step
                if ready:
                    heard_at = time.monotonic()
                    probe_after = _SECONDS_TO_FIRST_PROBE
                    is_lost = False
                elif is_lost:  # and no answer came during the probe either
                    raise _SilenceError
                elif (silent_for := time.monotonic() - heard_at) > probe_after:
                    is_lost = self.gives_up(silent_for)
                    probe_after = silent_for + min(silent_for, _MOST_SECONDS_BETWEEN_PROBES)
                step = steps.send(ready)
        except StopIteration as end:
            result: _Result = end.value
            return result


class _ProbeConnection(_TimedConnection):
    """A probe's connection. Its query is trivial, so a time limit is enough."""

    def gives_up(self, silent_for: float) -> bool:
        return silent_for > _MOST_SECONDS_BETWEEN_PROBES


class _StoreConnection(_TimedConnection):
    """The store's own connection. It waits for as long as a probe shows the server to be alive."""

    connect_again: Callable[[], _ProbeConnection]
    may_fill_the_pool = False
    """Others wait for this transaction, so a pooler may have no session left for a probe."""

    def gives_up(self, silent_for: float) -> bool:
        """Probe the server. Give up if it is silent, or if it shows this session as idle.

        A session that has been idle for the whole wait never received the query.
        """
        try:
            with closing(self.connect_again()) as probe:
                if self.may_fill_the_pool:
                    return False
                return bool(probe.execute(_IS_IDLE, [self.info.backend_pid, silent_for]).rowcount)
        except (ConnectionTimeout, _SilenceError):
            return True
        except psycopg.Error:  # a refusal, such as for too many clients, is an answer too
            return False
