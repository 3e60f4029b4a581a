"""What Heeler records is masked by default, and what it imports is copied as it is."""

import pytest

import heeler
from heeler._schema.stored import to_line
from heeler_monitor import flush, log_action, watched
from helpers.traces import says, user, uses

KEY = "sk-proj-" + "a1B2" * 12


def by_decorator(**options):
    watched("agent", **options)(lambda text: text)(KEY)


def by_logging(**options):
    log_action("agent", "say", input="Go", output=KEY, **options)


def by_capture(**options):
    with heeler.capture(store=True, **options), heeler.span("agent", "agent") as step:
        step.set_output(KEY)


@pytest.mark.parametrize("record", [by_decorator, by_logging, by_capture])
@pytest.mark.parametrize("options", [{}, {"keep": "all"}])
def test_a_secret_is_stored_only_by_choice_and_its_leak_fails_either_way(store, record, options):
    record(**options)
    flush()
    [trace] = store.list_traces()
    assert (KEY.encode() in to_line(trace)) == bool(options)
    assert heeler.NoSensitiveDataLeaked().score(trace).status == "fail"


@pytest.mark.parametrize(
    "inner",
    [
        watched("inner", keep="hashes")(lambda name: name),
        lambda name: log_action("inner", "look", input=name, keep="hashes") or name,
    ],
)
def test_hashes_bind_the_watched_call_around_them(store, inner):
    watched("outer", keep="all")(lambda name: f"Found {inner(name)}")("Zelda")
    flush()
    assert [b"Zelda" in to_line(trace) for trace in store.list_traces()] == [False, False]


def test_an_imported_run_is_kept_whole_and_shown_masked(cli, write, store):
    write("chat.json", [user(f"marmalade {KEY}"), *uses("go", password="marmalade"), says("Ok.")])
    cli("import", "chat.json")
    [trace] = store.list_traces()
    assert KEY in cli("export").stdout
    for command in (["list"], ["list", "--json"], ["inspect", trace.id]):
        assert "[masked] [masked]" in cli(*command).stdout
