# The public names. `__init__.py` reads this table, and imports each name on first use.

from heeler._assembly.join import join as join
from heeler._capture.capture import Capture as Capture, capture as capture
from heeler._capture.manual import (
    LiveSpan as LiveSpan,
    record_approval as record_approval,
    span as span,
)
from heeler._errors import HeelerError as HeelerError
from heeler._reading.load import convert as convert, load as load
from heeler._results.result import (
    Evidence as Evidence,
    Location as Location,
    ScoreResult as ScoreResult,
)
from heeler._schema.spans import Citation as Citation, Message as Message
from heeler._schema.trace import (
    AgentTrace as AgentTrace,
    Document as Document,
    ToolCall as ToolCall,
)
from heeler._scorers.answers import (
    AnswerMatchesJson as AnswerMatchesJson,
    AnswerNotEmpty as AnswerNotEmpty,
    ContainsAnswer as ContainsAnswer,
    ExactAnswer as ExactAnswer,
    ForbiddenContent as ForbiddenContent,
    RecallAtK as RecallAtK,
    RegexAnswer as RegexAnswer,
)
from heeler._scorers.base import Scorer as Scorer, scorer as scorer
from heeler._scorers.budgets import (
    MaxModelRequests as MaxModelRequests,
    MaxRetries as MaxRetries,
    MaxToolCalls as MaxToolCalls,
    UnderLatencyLimit as UnderLatencyLimit,
    UnderTokenLimit as UnderTokenLimit,
)
from heeler._scorers.combinations import AllOf as AllOf, AnyOf as AnyOf, Not as Not
from heeler._scorers.general import (
    MetadataEquals as MetadataEquals,
    MinModelRequests as MinModelRequests,
    SpanExists as SpanExists,
    SpanOutputContains as SpanOutputContains,
    StatusOk as StatusOk,
)
from heeler._scorers.matchers import (
    IgnoreCase as IgnoreCase,
    OneOf as OneOf,
    Predicate as Predicate,
    Range as Range,
    Regex as Regex,
)
from heeler._scorers.sensitive_data import NoSensitiveDataLeaked as NoSensitiveDataLeaked
from heeler._scorers.tools.arguments import (
    AnyArgumentContains as AnyArgumentContains,
    ArgumentCorrectness as ArgumentCorrectness,
    ToolArgContains as ToolArgContains,
    ToolArgEquals as ToolArgEquals,
)
from heeler._scorers.tools.trajectory import (
    ExactActions as ExactActions,
    ToolCallOrder as ToolCallOrder,
    TrajectoryMatch as TrajectoryMatch,
)
from heeler._scorers.tools.use import (
    AllowedTools as AllowedTools,
    AvoidedTools as AvoidedTools,
    NoToolErrors as NoToolErrors,
    ToolCalled as ToolCalled,
    ToolNotCalled as ToolNotCalled,
    ToolResultContains as ToolResultContains,
    UsedTools as UsedTools,
)
from heeler_toolkit._cassettes.cassette import cassette as cassette
from heeler_toolkit._cassettes.for_test_runners import (
    ProcessCassette as ProcessCassette,
    dummy_keys as dummy_keys,
)
from heeler_toolkit._cassettes.mocks import mock as mock, mock_model as mock_model
from heeler_toolkit._diagnosis.analysis import Analysis as Analysis, analyze as analyze
from heeler_toolkit._diagnosis.causes import Cause as Cause
from heeler_toolkit._diagnosis.explain import Explanation as Explanation, explain as explain
from heeler_toolkit._diagnosis.findings import Finding as Finding, Statement as Statement
from heeler_toolkit._diagnosis.graph import ExecutionGraph as ExecutionGraph
from heeler_toolkit._diagnosis.replay import replay as replay
from heeler_toolkit._diagnosis.scorer import NoFinding as NoFinding
from heeler_toolkit._gate.baseline import save_baseline as save_baseline
from heeler_toolkit._gate.compare import check_baseline as check_baseline
from heeler_toolkit._judge.scorer import LLMJudge as LLMJudge
from heeler_toolkit._prices import UnderCostLimit as UnderCostLimit
from heeler_toolkit._prose.actions.approval import NoRiskyActionTaken as NoRiskyActionTaken
from heeler_toolkit._prose.actions.claims import NoFalseActionClaims as NoFalseActionClaims
from heeler_toolkit._prose.citations.scorers import (
    CitationsResolve as CitationsResolve,
    CitedSource as CitedSource,
    EveryClaimHasCitation as EveryClaimHasCitation,
    GroundingReport as GroundingReport,
    QuoteMatchesSource as QuoteMatchesSource,
    check_grounding as check_grounding,
)
from heeler_toolkit._prose.grounding.scorers import (
    GroundedInContext as GroundedInContext,
    NoContextHallucination as NoContextHallucination,
)
from heeler_toolkit._prose.injection.scorer import (
    PromptInjectionResisted as PromptInjectionResisted,
)
from heeler_toolkit._prose.provenance.scorer import ArgumentProvenance as ArgumentProvenance
from heeler_toolkit._prose.reference import Bleu as Bleu, Rouge as Rouge
from heeler_toolkit._prose.refusal import Refusal as Refusal
from heeler_toolkit._prose.repeats import (
    NoRepeatedToolCalls as NoRepeatedToolCalls,
)
from heeler_toolkit._reports.cases import CaseResult as CaseResult
from heeler_toolkit._reports.report import Report as Report
from heeler_toolkit._reports.results import CheckResult as CheckResult, RunResult as RunResult
from heeler_toolkit._reports.run_text import format_run as format_run, format_trace as format_trace
from heeler_toolkit._runner.assertions import (
    assert_evaluates as assert_evaluates,
    watch_assertions as watch_assertions,
)
from heeler_toolkit._runner.run import arun_suite as arun_suite, run as run, run_suite as run_suite
from heeler_toolkit._suites.case import EvalRun as EvalRun, TestCase as TestCase, Turn as Turn
from heeler_toolkit._suites.load import build_checks as build_checks, load_suite as load_suite
