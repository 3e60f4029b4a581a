"""From an incident to the two files of its case, which are tried before they are written.

Checks are chosen on the runs as they were recorded. All else comes from a masked copy, so that one
secret has the same mark in the input and in the cassette.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from heeler._errors import HeelerError, ProblemsError
from heeler._files import write_whole
from heeler._language.marks import MARK
from heeler._language.words import words
from heeler._schema.trace import AgentTrace
from heeler._secrets.masking import Masker, secret_patterns_of
from heeler._secrets.redaction import redacted, redacted_data
from heeler._text import listing
from heeler_toolkit._cassettes import file
from heeler_toolkit._diagnosis.refusals import refused_at
from heeler_toolkit._pinning import faults, from_suite, guards, situation
from heeler_toolkit._pinning.case_file import PinnedCase, cases_in
from heeler_toolkit._pinning.incident import Incident
from heeler_toolkit._runner.checking import checks_with_secrets
from heeler_toolkit._runner.run import run_suite
from heeler_toolkit._suggesting.draft import Check
from heeler_toolkit._suggesting.privacy import is_quotable
from heeler_toolkit._suites.case import TestCase, messages_of
from heeler_toolkit._suites.catalogue import Catalogue

_WORDS_IN_A_NAME = 6
_LONGEST_NAME = 50


class Pinned(NamedTuple):
    name: str
    files: dict[Path, bytes]
    """The case and then its cassette, by their paths inside the folder."""
    failures: list[tuple[str, str]]
    """The label of each check that the incident fails, and the reason."""
    warnings: list[str]


class Pinner:
    """Pins an incident.

    ``cases`` are those of a suite that take it, and the ``suite`` says what else is secret.
    ``good`` is a good run of the same task, which every check must pass.
    """

    def __init__(
        self,
        incident: Incident,
        catalogue: Catalogue,
        *,
        suite: Sequence[TestCase] = (),
        cases: Sequence[TestCase] = (),
        good: AgentTrace | None = None,
    ) -> None:
        self._incident = incident
        self._catalogue = catalogue
        self._cases = cases
        self._good = good
        masked_by = checks_with_secrets(suite)
        self._secrets = secret_patterns_of(masked_by)
        self._masker = Masker(masked_by, *incident.runs)
        self._warnings: list[str] = []

    def pin(self, name: str | None = None) -> Pinned:
        runs = self._incident.runs
        if any(map(refused_at, runs)):
            raise HeelerError("the run cannot be pinned, since a cassette or a mock stopped it")
        masked_runs = redacted([*runs, *filter(None, [self._good])], self._secrets)
        masked = Incident(masked_runs[: len(runs)])
        contents = situation.cassette_of(masked.trace, masked_runs[-1] if self._good else None)
        case = PinnedCase(
            name="",
            description=self._masker.text(_description(runs[-1])),
            messages=self._messages(masked),
            match=situation.arguments_to_match(contents),
        )
        fault = self._add_checks(case)
        case.name = name or _name_for(masked.turns[0], fault)
        cassette = file.encoded(contents, masked_runs, self._secrets)
        failures = self._failures_of(case)
        files = {Path(f"{case.name}.yaml"): case.yaml().encode(), Path(case.cassette): cassette}
        return Pinned(case.name, files, failures, [*self._warnings, *_limits_of(contents, masked)])

    def _messages(self, masked: Incident) -> list[Mapping[str, Any]]:
        """Return the turns. Only a suite's case can say which keywords the agent was given."""
        messages: list[Mapping[str, Any]] = [{"user_message": turn} for turn in masked.turns]
        for case in self._cases:
            if len(given := messages_of(case)) == len(messages):
                keywords = redacted_data(given, self._incident.runs, self._secrets)
                return [{**old, **new} for old, new in zip(keywords, messages, strict=True)]
        return messages

    def _add_checks(self, case: PinnedCase) -> str:
        """Give the case its checks, and return the name of the first that the incident fails."""
        incident = self._incident
        if self._cases:
            failed = self._copy_from_suite(case)
        else:
            case.checks = self._passed_by_good_run(faults.checks_for_faults(incident))
            if self._good and not case.checks:
                case.checks = faults.checks_from_good_run(incident, self._good)
            failed = [(c.title, faults.result_of(c, incident.trace)) for c in case.checks]
        if not failed:
            raise ProblemsError(*self._warnings, *self._why_nothing_fails())
        more = list(guards.limits_on_loops(incident, case.match))
        more += guards.guards(incident, failed, may_require_actions=not self._cases)
        specs = [check.spec for check in case.checks]
        case.checks += [
            check for check in self._passed_by_good_run(more) if check.spec not in specs
        ]
        return failed[0][0]

    def _copy_from_suite(self, case: PinnedCase) -> list[guards.Failure]:
        """Give the case its checks from the suite, and return those that fail."""
        failed = []
        for scorer, turn, result in from_suite.checks_to_copy(self._cases, self._incident):
            fails = not result.passed
            try:
                if why := from_suite.why_no_agent_could_pass(scorer, self._incident):
                    raise HeelerError(why)
                check = from_suite.copy_of(scorer, self._catalogue, fails=fails)
            except HeelerError as error:
                if fails:
                    self._warnings.append(f"{scorer.kind} fails, but is left out: {error}")
                continue
            checks = case.checks if turn is None else case.checks_of_turns.setdefault(turn, [])
            if all(check.spec != other.spec for other in checks):
                checks.append(check)
            if fails:
                failed.append((scorer.kind, result))
        return failed

    def _passed_by_good_run(self, checks: list[Check]) -> list[Check]:
        good = self._good
        return [check for check in checks if not good or faults.result_of(check, good).passed]

    def _why_nothing_fails(self) -> Iterator[str]:
        incident = self._incident
        if self._cases:
            names = listing(case.name for case in self._cases)
            yield f"nothing was pinned, since no check of {names} fails on what the agent did"
            yield "add a check that says what was wrong, and pin the run again"
            return
        yield "nothing was pinned, since no check fails on what the agent did"
        if faults.provider_failed(incident):
            yield (
                "a model call failed, which a live model will not do again; to test that, give a "
                "case a mock such as {model: {status: 429}}"
            )
        elif incident.failing_tools:
            tools = listing(sorted(incident.failing_tools))
            yield f"{tools} failed, but that is the situation, which no agent could change"
        yield (
            "write a check that says what was wrong, and name its file with --suite; "
            "or name a good run of the same task with --against"
        )

    def _failures_of(self, case: PinnedCase) -> list[tuple[str, str]]:
        """Run the very text that will be written, and return the checks that fail the incident."""
        # A recorded run is known by its input, unless that is masked or is a later turn.
        for takes_every_run in (False, True):
            case.takes_every_run = takes_every_run
            suite = cases_in(case.yaml(), self._catalogue)
            [result] = run_suite(suite, traces=self._incident.runs).cases
            if result.runs:
                break
        checks = (check for run in result.results for check in run.checks)
        failed = [check for check in checks if check.result.status == "fail"]
        if result.status != "fail" or not failed:
            raise HeelerError(
                f"nothing was pinned, since the case is {result.status} on the run, and must fail"
            )
        if self._good and not run_suite(suite, traces=[self._good]).passed:
            self._warnings.append("the case does not pass on the good run; is it of the same task?")
        return [(check.label, self._masker.text(check.result.reason)) for check in failed]


def _description(run: AgentTrace) -> str:
    when = f" of {run.started_at:%Y-%m-%d}" if run.started_at else ""
    return f"The run {run.id}{when}" if run.id else f"A run{when}"


def _name_for(message: str, fault: str) -> str:
    """Name a case by its first words and its fault, unless those words may be private."""
    opening = words(message)[:_WORDS_IN_A_NAME] if is_quotable(message) else ("incident",)
    return "-".join(["-".join(opening)[:_LONGEST_NAME], *words(fault)])


def _limits_of(contents: file.Contents, masked: Incident) -> Iterator[str]:
    """Say what a live run will need that the trace could not give."""
    entries = contents.all_calls()
    lacking = [entry.name for entry in entries if entry.unstorable]
    lacking += [call.name for call in masked.trace.tool_calls if call.arguments is None]
    if lacking:
        yield (
            f"the trace lacks the arguments or the result of {listing(dict.fromkeys(lacking))}; "
            "give the case a mock for that, or a run that makes the call is inconclusive"
        )
    if wrappers := dict.fromkeys(e.name for e in entries if situation.runs_a_model(e)):
        yield (
            f"{listing(wrappers)} called a model; unless it only runs an agent, its old result is "
            "replayed. If it has no side effect, list it in the cassette's live_tools"
        )
    if any(run.status == "paused" for run in masked.runs[:-1]):
        yield (
            "the run was paused, and a trace does not say how it was resumed; if your function "
            "needs `approvals` for that, give the case a `user` in place of the turn that answers"
        )
    if any(map(MARK.search, masked.turns)):
        yield "the input had a secret, and the agent will be given a mark in its place"


def write_new(folder: Path, files: Mapping[Path, bytes]) -> None:
    """Write all the files or none, and replace nothing."""
    made: list[Path] = []
    try:
        for relative, data in files.items():
            _create(folder / relative)
            made.append(folder / relative)
            write_whole(folder / relative, [data])
    except BaseException:
        for path in made:
            with suppress(OSError):
                path.unlink()
        raise


def _create(path: Path) -> None:
    """Claim a name, so that not even a command that runs at the same time can lose its file."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
    except OSError as error:
        if isinstance(error, FileExistsError) and path.parent.is_dir():
            raise HeelerError(f"{path}: it exists already; choose another --name") from None
        raise HeelerError(f"{path}: cannot be written: {error.strerror}") from None
