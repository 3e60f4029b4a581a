"""Fetching a project's traces with a ``langsmith.Client``.

The service has two APIs for queries, each with its own schema. The newer is used with LangSmith
0.16 or later and an SDK that has ``client.runs``, and ``list_runs`` otherwise. The runs that either
returns are read by the converter.
"""

import warnings
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from inspect import iscoroutinefunction
from itertools import islice, takewhile
from typing import Any

import heeler
from heeler import AgentTrace, HeelerError

_FIELDS = (
    "id", "trace_id", "parent_run_ids", "dotted_order", "name", "run_type", "status", "error",
    "start_time", "end_time", "inputs", "outputs", "extra", "tags", "reference_example_id",
    "prompt_tokens", "completion_tokens", "total_tokens", "total_cost",
)  # fmt: skip
# The fewest fields that the SDK can make a run of.
_LISTING_FIELDS = ("id", "trace_id", "name", "run_type", "start_time")
_NEWER_FIELDS = ("metadata", "thread_id", "prompt_token_details", "completion_token_details")
_NEWER_SINCE = (0, 16)  # the first release of the service that has the newer API
_WINDOW = timedelta(days=400)  # a query spans at most 401 days, and by default only one
_FIRST_DAY = datetime(2023, 1, 1, tzinfo=UTC)  # the service is no older, so neither are its runs

_Window = tuple[datetime, datetime]


def load_traces(
    client: Any,
    project_name: str,
    *,
    filter: str | None = None,
    since: datetime | None = None,
    limit: int | None = None,
) -> Iterator[AgentTrace]:
    """Lazily fetch the traces of a project, each with all of its runs.

    ``filter`` is in LangSmith's query language, and picks every trace in which any run matches.
    ``since`` is the earliest start of such a run, in UTC if it has no zone. ``limit`` counts
    traces.
    """
    if not hasattr(client, "read_project") or iscoroutinefunction(client.read_project):
        raise HeelerError(f"load_traces() takes a langsmith.Client, not {type(client).__name__}")
    if since is not None and not isinstance(since, datetime):
        raise HeelerError(f"load_traces(): since must be a datetime, not {since!r}")
    if limit is not None and (not isinstance(limit, int) or limit < 1):
        raise HeelerError(f"load_traces(): limit must be a whole number from 1, not {limit!r}")
    since = since.replace(tzinfo=UTC) if since and not since.tzinfo else since
    return islice(_traces(client, project_name, filter, since), limit)


def _traces(
    client: Any, project_name: str, run_filter: str | None, since: datetime | None
) -> Iterator[AgentTrace]:
    seen: set[str] = set()
    query = {"filter": run_filter} if run_filter else {"is_root": True}
    try:
        project = _Project(client, project_name)
        for match in project.runs(since, **query):
            trace_id = str(match.trace_id)
            if trace_id in seen:
                continue
            seen.add(trace_id)
            runs = project.trace(trace_id, match.start_time)
            if not runs:
                raise HeelerError(f"LangSmith lists the trace {trace_id}, but has no runs for it")
            yield from heeler.convert(runs, format="langsmith")
    except HeelerError:
        raise
    except Exception as error:  # each of the two APIs has its own family of errors
        raise HeelerError(f"cannot read the LangSmith project {project_name!r}: {error}") from error


class _Project:
    """Pages through a project's runs, by the newest API that both client and service have."""

    def __init__(self, client: Any, name: str) -> None:
        self._client = client
        self._id = str(client.read_project(project_name=name).id)
        self._query: Any = None
        """The newer API's query function, or None if only the older API can be used."""
        # client.runs is async only, and would stay bound to whichever event loop we ran it on.
        get_api = getattr(client, "_get_langsmith_api_sync", None)
        version = takewhile(str.isdecimal, str(client.info.version).split("."))
        if get_api and tuple(map(int, version)) >= _NEWER_SINCE:
            self._query = getattr(get_api().runs, "query", None)

    def trace(self, trace_id: str, near: datetime) -> list[Any]:
        """Return a trace's runs, one of which started at ``near``."""
        if self._query is None:
            runs = self._query_older_api([*_FIELDS, "parent_run_id"], trace_id=trace_id)
        else:
            window = (near - _WINDOW / 2, near + _WINDOW / 2)
            runs = self._query_newer_api((*_FIELDS, *_NEWER_FIELDS), window, trace_id=trace_id)
        return [run.model_dump() if hasattr(run, "model_dump") else run.dict() for run in runs]

    def runs(self, since: datetime | None, **query: Any) -> Iterator[Any]:
        """Yield enough of each run to find its trace, the newest first."""
        if self._query is None:
            yield from self._query_older_api(_LISTING_FIELDS, start_time=since, **query)
            return
        for window in _windows(max(since or _FIRST_DAY, _FIRST_DAY)):
            yield from self._query_newer_api(_LISTING_FIELDS, window, **query)

    def _query_older_api(self, fields: Sequence[str], **query: Any) -> Any:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return self._client.list_runs(project_id=self._id, select=fields, **query)

    def _query_newer_api(self, fields: Sequence[str], window: _Window, **query: Any) -> Any:
        return self._query(
            project_ids=[self._id],
            min_start_time=window[0],
            max_start_time=window[1],
            selects=[field.upper() for field in fields],
            **query,
        )


def _windows(since: datetime) -> Iterator[_Window]:
    """Cover the time from ``since`` on, the newest first. A window leaves out its own end."""
    end = datetime.now(UTC) + timedelta(days=1)  # the agent's clock may be ahead of this one
    while end > since:
        start = max(since, end - _WINDOW)
        yield start, end
        end = start
