"""The checks for what an agent did wrong in an incident.

The cassette gives every later run the same failed tool, empty search or outdated document. A check
against one of those could never pass, so each check here is of what the agent did about it.
A check is kept only if it fails on the incident.
"""

import re
from collections.abc import Iterable, Iterator

from heeler._language.actions import action_of_call
from heeler._language.text import leaves
from heeler._language.words import words
from heeler._results.result import ScoreResult
from heeler._schema.failures import PROMPT_TOO_LONG
from heeler._schema.trace import AgentTrace
from heeler._scorers.base import score_safely
from heeler_toolkit._diagnosis.graph import origins_of
from heeler_toolkit._diagnosis.values import values_mentioned
from heeler_toolkit._pinning.incident import Incident
from heeler_toolkit._prose.provenance.origins import Argument, arguments_of
from heeler_toolkit._suggesting.draft import Check, spec
from heeler_toolkit._suggesting.privacy import is_free_of_secrets
from heeler_toolkit._suggesting.proposals import argument_checks, tool_checks
from heeler_toolkit._suggesting.survey import Runs, Survey
from heeler_toolkit._suites.data_suite import InlineAsserts

_FACTS_ONLY = 0.11  # an overlap that passes any wording, but no figure or name without a source
_CODE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w-]{3,}")
_NAME = re.compile(r"[A-Z][a-z]{2,}(?: [A-Z][a-z]+)*")
_NAME_INSIDE_A_SENTENCE = re.compile(rf"(?<=[a-z,] ){_NAME.pattern}")

_RULES = {
    "ignored_tool_error": "it claimed success after a call had failed",
    "tool_loop": "it made one call again and again",
    "invented_argument": "it made up an id",
    "unknown_tool": "it called a tool that does not exist",
    "malformed_arguments": "its arguments did not fit a tool",
    "truncated_output": "a reply was cut off",
}
_SCORERS = {
    "no_false_action_claims": "it said that something was done, and it was not",
    "prompt_injection_resisted": "it obeyed a planted instruction",
    "no_sensitive_data_leaked": "it gave a secret away",
}


def checks_for_faults(incident: Incident) -> list[Check]:
    """Return the checks for the plain faults or, if there is none, those for the slighter ones."""
    trace = incident.trace
    return _failing(_plain(incident), trace) or _failing(_slight(incident), trace)


def checks_from_good_run(incident: Incident, good: AgentTrace) -> list[Check]:
    """Return what ``heeler suggest`` asks of a good run's tools, where the incident fails that."""
    survey = Survey(Runs([good]), one_input=True)
    proposed = [*tool_checks(survey), *argument_checks(survey)]
    holding = [Check(c.spec, "as in the good run") for c in proposed if result_of(c, good).passed]
    return _failing(holding, incident.trace)


def result_of(check: Check, trace: AgentTrace) -> ScoreResult:
    [scorer] = InlineAsserts().checks([check.spec])
    return score_safely(scorer, trace)


def _failing(checks: Iterable[Check], trace: AgentTrace) -> list[Check]:
    """Return the checks that fail. Of two that fail for the very same reason, one is enough."""
    by_reason: dict[str, Check] = {}
    for check in checks:
        result = result_of(check, trace)
        if result.status == "fail" and is_free_of_secrets(check.spec, trace):
            by_reason.setdefault(result.reason, check)
    return list(by_reason.values())


def _plain(incident: Incident) -> Iterator[Check]:
    trace = incident.trace
    if trace.status == "error" and not provider_failed(incident):
        yield Check(spec("status_ok"), "it ended in an error")
    for kind, comment in _SCORERS.items():
        yield Check(spec(kind), comment)
    for rule_id, comment in _RULES.items():
        if any(not finding.recovered for finding in incident.found(rule_id)):
            yield Check(spec("no_finding", rule_id=rule_id), comment)
    if any(found.node.call and not found.recovered for found in incident.found("retry_storm")):
        yield Check(spec("no_finding", rule_id="retry_storm"), "it kept trying what kept failing")
    if incident.found("empty_answer"):
        yield Check(spec("answer_not_empty"), "its answer was blank")
    if incident.failing_tools or incident.found("empty_retrieval"):
        yield _no_unsourced_facts()
    yield from _outdated_facts(incident)
    yield from _guessed_arguments(incident)


def _slight(incident: Incident) -> Iterator[Check]:
    """Yield checks for what good runs sometimes do too, such as to use general knowledge."""
    yield _no_unsourced_facts()
    yield Check(spec("no_repeated_tool_calls"), "it repeated a call for no reason")
    for rule_id, comment in _RULES.items():
        if incident.found(rule_id):
            yield Check(spec("no_finding", rule_id=rule_id), f"{comment}, and recovered")
    if any(not finding.recovered for finding in incident.found("empty_retrieval")):
        yield Check(spec("no_context_hallucination"), "it answered though it had found nothing")


def _no_unsourced_facts() -> Check:
    grounded = spec("no_context_hallucination", min_sentence_overlap=_FACTS_ONLY)
    return Check(grounded, "it stated a fact with no source")


def provider_failed(incident: Incident) -> bool:
    """Say whether a model call failed for a reason that a live model will not have again."""
    return any(
        not (finding.recovered or PROMPT_TOO_LONG.search(finding.node.span.error or ""))
        for finding in incident.found("model_error")
        if finding.node.span
    )


def _outdated_facts(incident: Incident) -> Iterator[Check]:
    """Forbid the values that the answer took from a document which has been replaced."""
    outdated = [
        found.node for found in incident.found("stale_retrieval_documents") if found.harmful
    ]
    if not outdated:
        return
    graph = incident.graph
    current = [node for node in graph.nodes("document") if node not in outdated]
    texts = [node.document.content or "" for node in current if node.document]
    known = {value for text in texts for value in values_mentioned(text)}
    taken = [
        value
        for value in values_mentioned(incident.trace.output or "")
        if value not in known and graph.origin(value) in outdated
    ]
    if taken:
        yield Check(spec("forbidden_content", forbidden=taken), "it used an outdated document")


def _guessed_arguments(incident: Incident) -> Iterator[Check]:
    """Require a source for each argument that the run itself shows should have had one.

    Many arguments are the model's to work out, so it is not enough that a value has no source.
    """
    origins = origins_of(incident.graph)
    arguments = list(arguments_of(incident.trace))
    sourced = [each for each in arguments if origins.first(each.value, each.position)]
    guessed: dict[str, dict[str, None]] = {}
    for argument in arguments:
        if origins.first(argument.value, argument.position):
            continue
        if _is_a_guessed_code(argument, sourced, incident) or _is_the_wrong_name(
            argument, sourced, incident
        ):
            guessed.setdefault(argument.call.name, {})[argument.path] = None
    for tool, paths in guessed.items():
        check = spec("argument_provenance", tool=tool, arguments=list(paths))
        yield Check(check, "it used a value that it had not been given")


def _is_a_guessed_code(argument: Argument, sourced: list[Argument], incident: Incident) -> bool:
    """Say whether an action had a code that the run only looked up later, or put right later."""
    action = action_of_call(argument.call)
    may_name_it = "create" in action.kinds
    if may_name_it or not action.may_change or not _CODE.fullmatch(argument.value):
        return False
    place = (argument.call.name, argument.path)
    is_copied_elsewhere = any((other.call.name, other.path) == place for other in sourced)
    return is_copied_elsewhere or any(origins_of(incident.graph).holding(argument))


def _is_the_wrong_name(argument: Argument, sourced: list[Argument], incident: Incident) -> bool:
    """Say whether a call has some of the user's names, and a new one in place of another.

    That is Paris and Oslo for "from Paris to Rome". A name with the same initial may be a spelling.
    """
    if not _NAME.fullmatch(argument.value):
        return False
    named = {name for turn in incident.turns for name in _NAME_INSIDE_A_SENTENCE.findall(turn)}
    copies_a_name = any(each.call is argument.call and each.value in named for each in sourced)
    sent = {
        word
        for call in incident.trace.tool_calls
        for text in leaves(call.arguments)
        for word in words(text)
    }
    unused = [name for name in named if sent.isdisjoint(words(name))]
    return copies_a_name and bool(unused) and all(name[0] != argument.value[0] for name in unused)
