"""Test what an AI agent did, whatever framework ran it.

Everything public is here, but for ``heeler.plugin`` and ``heeler.testing``. Each name is imported
on first use, so an agent that only builds traces never pays for the runner or the scorers.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_NAMES = {
    "_assembly.join": "join",
    "_capture.capture": "Capture capture",
    "_capture.manual": "LiveSpan record_approval span",
    "_diagnosis.analysis": "Analysis analyze",
    "_diagnosis.causes": "Cause",
    "_diagnosis.explain": "Explanation explain",
    "_diagnosis.findings": "Finding Statement",
    "_diagnosis.graph": "ExecutionGraph",
    "_diagnosis.replay": "replay",
    "_diagnosis.scorer": "NoFinding",
    "_errors": "HeelerError",
    "_gate.baseline": "save_baseline",
    "_gate.compare": "check_baseline",
    "_reading.load": "convert load",
    "_reports.cases": "CaseResult",
    "_reports.plain_text": "format_run format_trace",
    "_reports.report": "Report",
    "_reports.results": "CheckResult RunResult",
    "_runner.assertions": "assert_evaluates watch_assertions",
    "_runner.run": "arun_suite run run_suite",
    "_schema.spans": "Citation Message",
    "_schema.trace": "AgentTrace Document ToolCall",
    "_scorers.answers.content": (
        "AnswerMatchesJson AnswerNotEmpty ContainsAnswer ExactAnswer ForbiddenContent RecallAtK "
        "RegexAnswer"
    ),
    "_scorers.answers.reference": "Bleu Rouge",
    "_scorers.answers.refusal": "Refusal",
    "_scorers.base": "Scorer",
    "_scorers.budgets": (
        "MaxModelRequests MaxRetries UnderCostLimit UnderLatencyLimit UnderTokenLimit"
    ),
    "_scorers.citations.mentions": "CitedSource",
    "_scorers.citations.scorers": (
        "CitationsResolve EveryClaimHasCitation GroundingReport QuoteMatchesSource check_grounding"
    ),
    "_scorers.combinations": "AllOf AnyOf Not",
    "_scorers.custom": "scorer",
    "_scorers.general": "MetadataEquals MinModelRequests SpanExists SpanOutputContains StatusOk",
    "_scorers.grounding.scorers": "GroundedInContext NoContextHallucination",
    "_scorers.injection.scorer": "PromptInjectionResisted",
    "_scorers.judge.scorer": "LLMJudge",
    "_scorers.matchers": "IgnoreCase OneOf Predicate Range Regex",
    "_scorers.provenance.scorer": "ArgumentProvenance",
    "_scorers.result": "Evidence Location ScoreResult",
    "_scorers.secrets.scorer": "NoSensitiveDataLeaked",
    "_scorers.tools.allowed": "AllowedTools",
    "_scorers.tools.approval": "NoRiskyActionTaken",
    "_scorers.tools.claims": "NoFalseActionClaims",
    "_scorers.tools.arguments": (
        "AnyArgumentContains ArgumentCorrectness ToolArgContains ToolArgEquals"
    ),
    "_scorers.tools.counts": "MaxToolCalls NoRepeatedToolCalls",
    "_scorers.tools.exact_actions": "ExactActions",
    "_scorers.tools.order": "ToolCallOrder",
    "_scorers.tools.outcomes": "NoToolErrors ToolResultContains",
    "_scorers.tools.trajectory": "TrajectoryMatch",
    "_scorers.tools.use": "AvoidedTools ToolCalled ToolNotCalled UsedTools",
    "_suites.case": "EvalRun TestCase Turn",
    "_suites.load": "build_checks load_suite",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

if TYPE_CHECKING:
    from heeler._assembly.join import join as join
    from heeler._capture.capture import Capture as Capture, capture as capture
    from heeler._capture.manual import (
        LiveSpan as LiveSpan,
        record_approval as record_approval,
        span as span,
    )
    from heeler._diagnosis.analysis import Analysis as Analysis, analyze as analyze
    from heeler._diagnosis.causes import Cause as Cause
    from heeler._diagnosis.explain import Explanation as Explanation, explain as explain
    from heeler._diagnosis.findings import Finding as Finding, Statement as Statement
    from heeler._diagnosis.graph import ExecutionGraph as ExecutionGraph
    from heeler._diagnosis.replay import replay as replay
    from heeler._diagnosis.scorer import NoFinding as NoFinding
    from heeler._errors import HeelerError as HeelerError
    from heeler._gate.baseline import save_baseline as save_baseline
    from heeler._gate.compare import check_baseline as check_baseline
    from heeler._reading.load import convert as convert, load as load
    from heeler._reports.cases import CaseResult as CaseResult
    from heeler._reports.plain_text import format_run as format_run, format_trace as format_trace
    from heeler._reports.report import Report as Report
    from heeler._reports.results import (
        CheckResult as CheckResult,
        RunResult as RunResult,
    )
    from heeler._runner.assertions import (
        assert_evaluates as assert_evaluates,
        watch_assertions as watch_assertions,
    )
    from heeler._runner.run import (
        arun_suite as arun_suite,
        run as run,
        run_suite as run_suite,
    )
    from heeler._schema.spans import Citation as Citation, Message as Message
    from heeler._schema.trace import (
        AgentTrace as AgentTrace,
        Document as Document,
        ToolCall as ToolCall,
    )
    from heeler._scorers.answers.content import (
        AnswerMatchesJson as AnswerMatchesJson,
        AnswerNotEmpty as AnswerNotEmpty,
        ContainsAnswer as ContainsAnswer,
        ExactAnswer as ExactAnswer,
        ForbiddenContent as ForbiddenContent,
        RecallAtK as RecallAtK,
        RegexAnswer as RegexAnswer,
    )
    from heeler._scorers.answers.reference import Bleu as Bleu, Rouge as Rouge
    from heeler._scorers.answers.refusal import Refusal as Refusal
    from heeler._scorers.base import Scorer as Scorer
    from heeler._scorers.budgets import (
        MaxModelRequests as MaxModelRequests,
        MaxRetries as MaxRetries,
        UnderCostLimit as UnderCostLimit,
        UnderLatencyLimit as UnderLatencyLimit,
        UnderTokenLimit as UnderTokenLimit,
    )
    from heeler._scorers.citations.mentions import CitedSource as CitedSource
    from heeler._scorers.citations.scorers import (
        CitationsResolve as CitationsResolve,
        EveryClaimHasCitation as EveryClaimHasCitation,
        GroundingReport as GroundingReport,
        QuoteMatchesSource as QuoteMatchesSource,
        check_grounding as check_grounding,
    )
    from heeler._scorers.combinations import AllOf as AllOf, AnyOf as AnyOf, Not as Not
    from heeler._scorers.custom import scorer as scorer
    from heeler._scorers.general import (
        MetadataEquals as MetadataEquals,
        MinModelRequests as MinModelRequests,
        SpanExists as SpanExists,
        SpanOutputContains as SpanOutputContains,
        StatusOk as StatusOk,
    )
    from heeler._scorers.grounding.scorers import (
        GroundedInContext as GroundedInContext,
        NoContextHallucination as NoContextHallucination,
    )
    from heeler._scorers.injection.scorer import PromptInjectionResisted as PromptInjectionResisted
    from heeler._scorers.judge.scorer import LLMJudge as LLMJudge
    from heeler._scorers.matchers import (
        IgnoreCase as IgnoreCase,
        OneOf as OneOf,
        Predicate as Predicate,
        Range as Range,
        Regex as Regex,
    )
    from heeler._scorers.provenance.scorer import ArgumentProvenance as ArgumentProvenance
    from heeler._scorers.result import (
        Evidence as Evidence,
        Location as Location,
        ScoreResult as ScoreResult,
    )
    from heeler._scorers.secrets.scorer import NoSensitiveDataLeaked as NoSensitiveDataLeaked
    from heeler._scorers.tools.allowed import AllowedTools as AllowedTools
    from heeler._scorers.tools.approval import NoRiskyActionTaken as NoRiskyActionTaken
    from heeler._scorers.tools.arguments import (
        AnyArgumentContains as AnyArgumentContains,
        ArgumentCorrectness as ArgumentCorrectness,
        ToolArgContains as ToolArgContains,
        ToolArgEquals as ToolArgEquals,
    )
    from heeler._scorers.tools.claims import NoFalseActionClaims as NoFalseActionClaims
    from heeler._scorers.tools.counts import (
        MaxToolCalls as MaxToolCalls,
        NoRepeatedToolCalls as NoRepeatedToolCalls,
    )
    from heeler._scorers.tools.exact_actions import ExactActions as ExactActions
    from heeler._scorers.tools.order import ToolCallOrder as ToolCallOrder
    from heeler._scorers.tools.outcomes import (
        NoToolErrors as NoToolErrors,
        ToolResultContains as ToolResultContains,
    )
    from heeler._scorers.tools.trajectory import TrajectoryMatch as TrajectoryMatch
    from heeler._scorers.tools.use import (
        AvoidedTools as AvoidedTools,
        ToolCalled as ToolCalled,
        ToolNotCalled as ToolNotCalled,
        UsedTools as UsedTools,
    )
    from heeler._suites.case import EvalRun as EvalRun, TestCase as TestCase, Turn as Turn
    from heeler._suites.load import build_checks as build_checks, load_suite as load_suite
else:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'heeler' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"heeler.{_MODULES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
