"""Which runs get a case of their own."""

import heeler
from helpers.traces import call, trace


def refund(ask="Refund order 1042", **fields):
    return trace(call("get_order", order=1042), call("refund", order=1042), ask=ask, **fields)


def status(ask="Where is order 1042?", **fields):
    return trace(call("get_order", order=1042), ask=ask, **fields)


def worded(make, runs, **fields):
    return [make(f"{make.__name__} of order 1042, try {n}", **fields) for n in range(runs)]


def test_different_tasks_get_cases_by_their_input(suggest):
    suite = suggest([refund(), status()])
    assert list(suite.cases) == ["every-run", "refund-order-1042", "where-is-order-1042"]
    assert suite.passes(refund(), status())
    assert not suite.passes(refund(), refund("Where is order 1042?"))
    assert not suite.passes(status("Refund order 1042"), status())


def test_a_run_that_no_task_takes_is_still_checked(suggest):
    suite = suggest([refund(), status()])
    assert suite.passes(refund(), status(), status("Has 1042 shipped?"))
    assert not suite.passes(refund(), status(), trace("delete_account", ask="Something new"))


def test_one_task_in_many_wordings_is_one_case_despite_an_odd_run(suggest):
    suite = suggest([*worded(refund, 49), status()])
    assert list(suite.cases) == ["every-run"]
    assert "different tasks" not in suite.warnings


def test_inputs_that_recur_but_decide_nothing_are_one_case(suggest):
    extra = [[], [call("get_weather")]]
    runs = [trace("book", *extra[n % 3 == 0], ask=f"Book trip {n % 10}") for n in range(50)]
    assert list(suggest(runs).cases) == ["every-run"]


def test_inputs_that_decide_a_tool_get_cases_though_they_share_an_action(suggest):
    runs = [trace("book", ask="Book it"), trace("book", "add_seat", ask="With a seat")] * 6
    assert list(suggest(runs).cases) == ["every-run", "book-it", "with-a-seat"]


def test_one_input_in_every_run_pins_what_it_asks_for(suggest):
    def search(origin, to):
        return trace(call("search", origin=origin, to=to), ask="Paris to Rome")

    suite = suggest([search("Paris", "Rome")] * 3)
    assert suite.passes(search("Paris", "Rome"))
    assert not suite.passes(search("Rome", "Paris"))


def test_agents_get_cases_by_their_name(suggest):
    suite = suggest([*worded(refund, 6, name="Refunds"), *worded(status, 6, name="Tracking")])
    assert list(suite.cases) == ["every-run", "refunds", "tracking"]
    assert suite.passes(refund("1042 back!", name="Refunds"), status(name="Tracking"))
    assert not suite.passes(status(name="Refunds"), status(name="Tracking"))


def test_two_names_for_one_behaviour_are_one_case(suggest):
    suite = suggest([*worded(refund, 6, name="LangGraph"), *worded(refund, 6, name="agent")])
    assert list(suite.cases) == ["every-run"]


def test_only_metadata_that_names_a_task_makes_cases(suggest):
    def runs(key):
        return [*worded(refund, 6, metadata={key: 1}), *worded(status, 6, metadata={key: 2})]

    assert list(suggest(runs("task_id")).cases) == ["every-run", "task-1", "task-2"]
    assert list(suggest(runs("host")).cases) == ["every-run"]


def test_tasks_that_nothing_tells_apart_are_alternatives(suggest):
    suite = suggest([trace(["book", "cancel"][n % 2], ask=f"Request {n}") for n in range(20)])
    assert suite.verdicts(trace("book"), trace("cancel"), trace()) == ["pass", "pass", "fail"]
    assert "give each a `task`" in suite.warnings


def test_an_alternative_that_every_run_meets_is_not_written(suggest):
    suite = suggest([*worded(refund, 4), *worded(status, 4)])
    assert suite.checks("used_tools")[0].required == ["get_order"]
    assert not suite.checks("any_of")


def test_an_agent_can_be_run_on_the_suite_and_every_case_guards_it(suggest):
    suite = suggest([refund(), status()])

    def agent(message):
        return (refund if "Refund" in message else status)(message)

    def leaky(message):
        run = agent(message)
        run.output = f"AKIA{'A' * 16}" if "Where" in message else run.output
        return run

    assert heeler.run_suite(suite.cases.values(), agent=agent).passed
    assert not heeler.run_suite(suite.cases.values(), agent=leaky).passed


def test_saved_runs_of_an_agent_that_took_keywords_are_told_by_their_case(suggest):
    def agent(message, *, wants):
        return {"refund": refund, "status": status}[wants](message)

    checks = [heeler.AnswerNotEmpty()]
    cases = [
        heeler.TestCase(wants, checks, input={"user_message": "1042", "wants": wants})
        for wants in ("refund", "status")
    ]
    heeler.run_suite(cases, agent=agent, save_traces="saved")
    suite = suggest(heeler.load("saved"))
    assert suite.cases["refund"].select == {"metadata": {"heeler.case": "refund"}}
