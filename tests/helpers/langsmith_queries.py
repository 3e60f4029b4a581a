"""The stand-in's answers to queries, in both of LangSmith's schemas, from the runs uploaded to it.

Like the service, it prices each model call and gives every run the totals of those below it.
"""

import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs
from uuid import NAMESPACE_OID, uuid5

DOLLARS_PER_TOKEN = 0.000001
_TOKENS = {
    "prompt_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    "total_tokens": "total_tokens",
}


def _project_id(name):
    return str(uuid5(NAMESPACE_OID, name))


def _projects(server, parameters):
    [name] = parse_qs(parameters)["name"]
    if not any(run.get("session_name") == name for run in server.runs.values()):
        return 200, []
    ids = {"id": _project_id(name), "tenant_id": _project_id("tenant")}
    return 200, [{"name": name, "reference_dataset_id": None, **ids}]


def stored_runs(server):
    """Return the runs, newest first, with the fields that the service adds."""
    runs = sorted(server.runs.values(), key=lambda run: run["start_time"], reverse=True)
    return [_stored(run, runs) for run in runs]


def _stored(run, runs):
    below = [other for other in runs if other["dotted_order"].startswith(run["dotted_order"])]
    used = [_usage(call) for call in below if call["run_type"] == "llm"]
    tokens = {key: sum(usage.get(name, 0) for usage in used) for key, name in _TOKENS.items()}
    ended = "success" if run.get("end_time") else "pending"
    return run | {
        **tokens,
        "total_cost": round(tokens["total_tokens"] * DOLLARS_PER_TOKEN, 9) or None,
        "session_id": _project_id(run["session_name"]),
        "status": run.get("status") or ("error" if run.get("error") else ended),
        "parent_run_ids": [part[-36:] for part in run["dotted_order"].split(".")[:-1]],
    }


def _usage(run):
    places = (run.get("outputs") or {}, run["extra"]["metadata"])
    return next(filter(None, (place.get("usage_metadata") for place in places)), {})


def _page(server, query, projects, trace, since, until=None):
    name = re.fullmatch(r'eq\(name, "(.*)"\)', query.get("filter") or 'eq(name, "")')
    if name is None:
        return None, None
    found = [
        run
        for run in stored_runs(server)
        if run["session_id"] in projects
        and trace in (None, run["trace_id"])
        and name[1] in ("", run["name"])
        and not (query.get("is_root") and run["parent_run_ids"])
        and (not since or _time(run["start_time"]) >= _time(since))
        and (not until or _time(run["start_time"]) < _time(until))
    ]
    start = int(query.get("cursor") or 0)
    end = start + server.page_size
    return found[start:end], str(end) if end < len(found) else None


def _time(text):
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _first_schema(server, body):
    query = json.loads(body)
    since = query.get("start_time")
    runs, cursor = _page(server, query, query["session"], query.get("trace"), since)
    if runs is None:
        return 400, {"detail": "Unable to parse filter."}
    selected = [{key: run.get(key) for key in query["select"]} for run in runs]
    return 200, {"runs": selected, "cursors": {"next": cursor}}


def _second_schema(server, body):
    query = json.loads(body)
    since = query.get("min_start_time") or str(datetime.now(UTC) - timedelta(days=1))
    until = query.get("max_start_time") or str(datetime.now(UTC))
    if _time(until) - _time(since) > timedelta(days=401):
        return 400, {"detail": "The window can span at most 401 days."}
    runs, cursor = _page(server, query, query["project_ids"], query.get("trace_id"), since, until)
    if runs is None:
        return 400, {"detail": "Unable to parse filter."}
    keys = [field.lower() for field in query.get("selects") or ["ID"]]
    items = [{key: run[key] for key in keys if key in run} for run in map(_renamed, runs)]
    return 200, {"items": items, "next_cursor": cursor}


def _renamed(run):
    metadata = run["extra"]["metadata"]
    return run | {
        "run_type": run["run_type"].upper(),
        "status": run["status"].upper(),
        "metadata": metadata,
        "extra": {key: value for key, value in run["extra"].items() if key != "metadata"},
        "thread_id": metadata.get("thread_id"),
        "project_id": run["session_id"],
        "is_root": not run["parent_run_ids"],
    }


QUERIES = {
    "/sessions": _projects,
    "/runs/query": _first_schema,
    "/api/v2/runs/query": _second_schema,
}
