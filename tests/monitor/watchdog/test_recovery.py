from datetime import timedelta

import pytest

from heeler_monitor._watchdog.incidents import accept

FAULTS = {
    "error_rate": {"error": "boom"},
    "latency": {"total_latency_ms": 30_000},
    "output_size": {"size": 0},
    "tokens": {"total_tokens": 9000},
}


def go_on(scene, minutes, runs, **fields):
    """Let some minutes pass with runs spread over them, and return the open incidents' kinds."""
    scene.wait(minutes=minutes)
    scene.add(runs, every=minutes / (runs + 1), **{"total_tokens": 1000, **fields})
    return scene.check()


@pytest.mark.parametrize("kind", FAULTS)
def test_an_incident_opens_once_recovers_on_evidence_and_can_open_again(scene, kind):
    scene.history(total_tokens=1000)
    assert go_on(scene, 15, 10, **FAULTS[kind]) == [kind]
    assert go_on(scene, 15, 10, **FAULTS[kind]) == [kind]
    scene.wait(hours=5)
    assert scene.check() == [kind], "no traffic is no recovery"
    assert go_on(scene, 15, 2) == [kind], "nor are two good calls"
    assert go_on(scene, 15, 8) == []
    assert scene.check() == []
    assert len(scene.incidents) == 1
    assert go_on(scene, 15, 10, **FAULTS[kind]) == [kind]
    assert len(scene.incidents) == 2


def test_a_fault_does_not_alert_again_while_it_is_still_in_the_window(scene):
    assert go_on(scene, 15, 20, error="boom") == ["error_rate"]
    assert go_on(scene, 15, 6) == []
    assert go_on(scene, 15, 1) == []


def test_a_lighter_fault_is_no_recovery(scene):
    assert go_on(scene, 15, 10, error="boom") == ["error_rate"]
    for _ in range(5):
        go_on(scene, 5, 2, error="boom")
        assert go_on(scene, 5, 3) == ["error_rate"]
    assert len(scene.incidents) == 1


@pytest.mark.parametrize(
    ("kind", "fields"), [("output_size", {}), ("error_rate", {"status": "incomplete"})]
)
def test_runs_with_no_answer_or_no_end_alert_once_and_recover(scene, kind, fields):
    scene.history()
    for _ in range(2):
        assert go_on(scene, 40, 20, size=None, **fields) == [kind]
    assert go_on(scene, 60, 40) == []
    assert len(scene.incidents) == 1


def test_calls_whose_figure_is_unknown_are_no_recovery(scene):
    scene.history()
    assert go_on(scene, 15, 10, size=0) == ["output_size"]
    assert go_on(scene, 15, 20, size=None) == ["output_size"]


def test_a_long_fault_never_becomes_usual_nor_makes_its_end_an_alert(scene):
    scene.history(ask="Summarise it.")
    for minutes in [15, *[1440] * 10]:
        assert go_on(scene, minutes, 30, size=30, ask="Summarise it.") == ["output_size"]
    for _ in range(3):
        assert go_on(scene, 100, 10, ask="Summarise it.") == []
    assert len(scene.incidents) == 1


def test_a_fault_outlives_the_pruning_of_all_that_was_healthy(scene):
    scene.history()
    scene.add(10, total_latency_ms=30_000)
    assert scene.check() == ["latency"]
    assert scene.store.prune(timedelta(hours=1)) == 40
    assert go_on(scene, 600, 60, total_latency_ms=30_000) == ["latency"]


def test_an_accepted_change_is_the_new_usual(scene):
    scene.history(400, total_tokens=1000)
    assert go_on(scene, 15, 10, total_tokens=9000) == ["tokens"]
    assert accept(scene.database, scene.incidents[0].id, scene.now)
    for _ in range(3):
        assert go_on(scene, 90, 10, total_tokens=9000) == []
    assert go_on(scene, 15, 10, total_tokens=40_000) == ["tokens"]
    assert "the usual is 9,000" in scene.incidents[0].message


@pytest.mark.parametrize("how", ["it works", "it is given up"])
def test_a_repeated_failure_ends(scene, how):
    scene.add(60, every=0.2)
    scene.add(5, every=2, ask="Send it.", error="401")
    assert scene.check() == ["repeated_failure"]
    scene.add(ago=-4, ask="Send it.", error="401")
    assert go_on(scene, 8, 20) == ["repeated_failure"]
    if how == "it works":
        assert go_on(scene, 2, 1, ask="Send it.") == []
    else:
        assert go_on(scene, 15, 5) == []


def test_an_input_recovers_when_it_gives_its_old_size_again(scene):
    scene.history(10, ask="Summarise it.")
    assert go_on(scene, 15, 1, ask="Summarise it.", size=120) == ["same_input"]
    assert go_on(scene, 15, 20, ask="Summarise it.", size=120) == ["same_input"]
    assert go_on(scene, 15, 6, ask="Summarise it.") == []
    assert go_on(scene, 15, 6, ask="Summarise it.") == []
