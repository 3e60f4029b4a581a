"""Which cassette each run of a suite has, settled before the agent is imported.

Recording makes a file for each run. A replay makes a run for each file, since a second replay of
one recording would only be the same run again. With a live model, runs take the files in turn.
"""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from pathlib import Path

from heeler._errors import HeelerError, ProblemsError
from heeler._secrets.masking import secret_patterns_of
from heeler._text import counted, listing
from heeler_toolkit._cassettes import file, keys
from heeler_toolkit._cassettes.fresh_ids import watch_uuids
from heeler_toolkit._cassettes.options import Options
from heeler_toolkit._runner import cassette_files
from heeler_toolkit._runner.checking import checks_with_secrets
from heeler_toolkit._runner.settings import Settings
from heeler_toolkit._suites.case import TestCase, cassette_of
from heeler_toolkit._suites.stand_ins import CaseCassette


@dataclass(eq=False)
class RunCassette:
    """The cassette of one run. It has been ``loaded``, unless it is to be recorded."""

    options: Options
    number: int = 1
    loaded: file.Loaded | None = None
    incident: "RunCassette | None" = None
    """Gives the tools' results while a pinned case is recorded."""
    was_used: bool = field(default=False, init=False)
    """It has been played, or written."""


class Cassettes:
    """The cassettes of the ``cases`` that are to be run. It raises if any of them is unusable."""

    def __init__(self, cases: list[TestCase], suite: list[TestCase], settings: Settings) -> None:
        self._settings = settings
        self._mode = settings.mode or "replay"
        self._secrets = secret_patterns_of(checks_with_secrets(suite))
        self._paths = {case.name: path for case in suite if (path := self._path_of(case))}
        cassette_files.check_distinct(self._paths)
        self._check_mode(cases)
        self._cases = [case for case in cases if case.name in self._paths]
        self._incidents = {
            case.name: self._paths[case.name]
            for case in self._cases
            if cassette_files.is_pinned(self._paths[case.name])
        }
        if self._mode != "live-model":
            for name, incident in self._incidents.items():
                self._paths[name] = cassette_files.beside_incident(incident)
        self._suite_size = len(suite)
        self._runs = self._to_record() if self._mode == "record" else self._to_play()
        self._removed: list[Path] = []
        is_all_replayed = self._mode == "replay" and len(self._cases) == len(cases)
        self._needing_keys = [run for run in self._all_runs() if is_all_replayed]

    def runs_of(self, case: TestCase) -> Sequence[RunCassette | None]:
        """Return the cassette of each run that a case is to have, or None for each real one."""
        return self._runs.get(case.name) or [None] * self._settings.runs_of(case)

    @contextmanager
    def importing_the_agent(self) -> Iterator[None]:
        """Give dummy keys to the clients that are built on import, unless some model is live."""
        if self._runs:
            watch_uuids()
        with _dummy_keys(self._contents(self._needing_keys)):
            yield

    def have_dummy_keys(self) -> bool:
        """Say whether a replay will put a key into the environment while it runs."""
        replays = self._all_runs() if self._mode == "replay" else []
        with _dummy_keys(self._contents(replays)) as names:
            return bool(names)

    def remove_stale_recordings(self, case: TestCase) -> None:
        """Once all of a case's runs are recorded, delete the extra files of an earlier time."""
        runs = self._runs.get(case.name, [])
        if self._mode != "record" or not runs or not all(run.was_used for run in runs):
            return
        for number, path in cassette_files.later_recordings(runs[0].options.path).items():
            if number > len(runs):
                try:
                    path.unlink()
                except OSError as error:
                    raise HeelerError(f"{path}: cannot be removed: {error.strerror}") from None
                self._removed.append(path)

    def notes(self) -> list[str]:
        """Say what has been recorded or replayed."""
        notes = []
        if used := {str(run.options.path): None for run in self._all_runs() if run.was_used}:
            verb = {"record": "recorded", "replay": "replayed"}.get(self._mode, "took tools from")
            notes.append(f"{verb} {counted(len(used), 'cassette')}: {listing(used)}")
        if untested := self._tools_with_untested_prompts():
            notes.append(
                f"the prompts inside {listing(untested)} were not tested, since the recorded "
                "result was used; if the tool has no side effect, list it in live_tools"
            )
        if self._removed:
            notes.append(f"removed what was left of more runs: {listing(map(str, self._removed))}")
        if self._mode == "replay" and any(map(self._has_other_runs_than_asked, self._cases)):
            notes.append("each recording is replayed once; for another number of runs, record them")
        return notes

    def _tools_with_untested_prompts(self) -> list[str]:
        """Name the tools that called a model when they were recorded, and are stood in for."""
        names = set()
        for run in self._all_runs():
            for entry in run.loaded.contents.all_calls() if run.loaded and run.was_used else ():
                is_let_run = entry.delegates or entry.tool in run.options.live_tools
                has_a_prompt = any(inner.model for inner in entry.with_inner_calls())
                if entry.tool and has_a_prompt and not is_let_run:
                    names.add(entry.tool)
        return sorted(names)

    def _has_other_runs_than_asked(self, case: TestCase) -> bool:
        asked = self._settings.runs_of(case)
        return asked != len(self._runs[case.name]) and bool(self._settings.runs or asked > 1)

    def _all_runs(self) -> list[RunCassette]:
        return [run for runs in self._runs.values() for run in runs]

    @staticmethod
    def _contents(runs: list[RunCassette]) -> list[file.Contents] | None:
        return [run.loaded.contents for run in runs if run.loaded] or None

    def _path_of(self, case: TestCase) -> Path | None:
        own = cassette_of(case)
        if own and own.path is not None:
            return Path(own.path)
        folder = self._settings.cassettes
        return None if folder is None else Path(folder, cassette_files.file_name_for(case.name))

    def _check_mode(self, cases: list[TestCase]) -> None:
        """Refuse to run tools for a user who has asked for a mode in which none runs."""
        without = [case.name for case in cases if case.name not in self._paths]
        records_some = self._mode == "record" and len(without) < len(cases)
        if self._settings.mode and without and not records_some:
            raise HeelerError(
                f"the mode is {self._mode}, but there is no cassette for {listing(without)}; name "
                "a folder with --cassettes, or give each case a `cassette`"
            )

    def _options(self, case: TestCase, path: Path) -> Options:
        """Add a case's own options to the project's."""
        settings = self._settings
        own = cassette_of(case) or CaseCassette()
        return Options(
            path=path,
            mode=self._mode,
            live_tools=[*settings.live_tools, *own.live_tools],
            match={**settings.match, **own.match},
            ignore=[*settings.ignore, *own.ignore],
            secrets=self._secrets,
            how_to_record=self._how_to_record([case]),
        )

    def _to_record(self) -> dict[str, list[RunCassette]]:
        runs = {}
        for case in self._cases:
            first = self._paths[case.name]
            options = self._options(case, first)
            incident = None
            if pinned := self._incidents.get(case.name):
                playing = replace(options, path=pinned, mode="live-model")
                incident = RunCassette(playing, loaded=file.read(pinned))
            numbers = range(1, self._settings.runs_of(case) + 1)
            paths = {number: cassette_files.numbered(first, number) for number in numbers}
            for path in (paths | cassette_files.later_recordings(first)).values():
                cassette_files.check_replaceable(path)
            runs[case.name] = [
                RunCassette(replace(options, path=path), number, incident=incident)
                for number, path in paths.items()
            ]
        return runs

    def _to_play(self) -> dict[str, list[RunCassette]]:
        runs = {}
        problems = []
        unusable: dict[str, TestCase] = {}
        for case in self._cases:
            first = self._paths[case.name]
            options = self._options(case, first)
            found = []
            for number, path in {1: first, **cassette_files.later_recordings(first)}.items():
                try:
                    found.append(RunCassette(replace(options, path=path), number, _read(path)))
                except HeelerError as error:
                    problems.append(str(error))
                    unusable[case.name] = case
            if self._mode == "live-model":
                found = list(islice(cycle(found), self._settings.runs_of(case)))
            runs[case.name] = found
        if problems:
            problems.append(f"to record: {self._how_to_record(list(unusable.values()))}")
            if self._mode == "replay" and (pinned := [n for n in unusable if n in self._incidents]):
                problems.append(
                    f"{listing(pinned)} will be recorded over the pinned tool results, so no tool "
                    "runs; the mode live-model does the same without recording"
                )
            raise ProblemsError(*problems)
        return runs

    def _how_to_record(self, cases: list[TestCase]) -> str:
        """Return the command that records these cases, with as many runs as they have now."""
        settings = self._settings
        if not settings.command:
            return 'run the suite with mode="record"'
        words = [*settings.command, "--mode", "record"]
        if len(cases) < self._suite_size:
            words += [word for case in cases for word in ("--case", case.name)]
        most = 1 + max(len(cassette_files.later_recordings(self._paths[c.name])) for c in cases)
        if settings.runs or most > max(map(settings.runs_of, cases)):
            words += ["--runs", str(settings.runs or most)]
        return shlex.join(words)


def _read(path: Path) -> file.Loaded:
    if not path.exists():
        raise HeelerError(f"{path}: there is no such cassette")
    return file.read(path)


@contextmanager
def importing_suites(files: Iterable[Path], settings: Settings) -> Iterator[None]:
    """Prepare for Python suites, which may import the agent before their cases are known.

    If every run is to be a replay, the keys are those that the cassettes nearby will need.
    """
    folders = {path.parent for path in files if path.suffix == ".py"}
    contents = None
    if folders and settings.may_run_an_agent:
        watch_uuids()
        if settings.cassettes is not None and settings.mode in (None, "replay"):
            contents = cassette_files.readable_among(Path(settings.cassettes).glob("*.json"))
        elif settings.mode == "replay":
            nearby = (p for f in folders for glob in ("*.json", "*/*.json") for p in f.glob(glob))
            contents = cassette_files.readable_among(nearby)
    with _dummy_keys(contents):
        yield


@contextmanager
def _dummy_keys(cassettes: list[file.Contents] | None) -> Iterator[list[str]]:
    names = [] if cassettes is None else keys.supply(cassettes)
    try:
        yield names
    finally:
        keys.withdraw(names)
