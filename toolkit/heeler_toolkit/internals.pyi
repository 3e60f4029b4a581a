# What the monitor may use of the core and the toolkit, beyond their public names.

from heeler._assembly.assemble import assemble as assemble
from heeler._assembly.gaps import root_is_missing as root_is_missing
from heeler._assembly.outline import Outline as Outline
from heeler._assembly.tree import SpanTree as SpanTree
from heeler._capture.capture import (
    Capture as Capture,
    keep_only_hashes as keep_only_hashes,
    new_run as new_run,
)
from heeler._capture.decorating import (
    TracedFunction as TracedFunction,
    is_an_answer as is_an_answer,
    wrap_in_steps as wrap_in_steps,
)
from heeler._capture.keeping import Keep as Keep
from heeler._capture.recorder import snapshot as snapshot
from heeler._capture.recording import Recording as Recording, new_id as new_id, now as now
from heeler._capture.sending import (
    Destination as Destination,
    Tally as Tally,
    check_destination as check_destination,
    sender as sender,
)
from heeler._errors import (
    BadArgumentError as BadArgumentError,
    HeelerError as HeelerError,
    ProblemsError as ProblemsError,
    describe as describe,
    how_to_install as how_to_install,
    unknown as unknown,
)
from heeler._forking import fork_lock as fork_lock, in_each_child as in_each_child
from heeler._json import (
    as_text as as_text,
    dumps as dumps,
    loads as loads,
    make_encodable as make_encodable,
    parse_json as parse_json,
)
from heeler._patterns import PatternTimeoutError as PatternTimeoutError
from heeler._reading.losses import describe_bad_records as describe_bad_records
from heeler._reading.sources import BytesInMemory as BytesInMemory
from heeler._registry import entry_points as entry_points, warn as warn
from heeler._results.result import Evidence as Evidence
from heeler._schema.digests import (
    ARGUMENTS_KEY as ARGUMENTS_KEY,
    INPUT_HASH_KEY as INPUT_HASH_KEY,
    OUTPUT_LENGTH_KEY as OUTPUT_LENGTH_KEY,
    call_digests as call_digests,
    hash_of as hash_of,
    run_digest as run_digest,
)
from heeler._schema.spans import Run as Run, Span as Span, Usage as Usage
from heeler._schema.stored import (
    abridge as abridge,
    from_stored as from_stored,
    restore as restore,
    to_line as to_line,
)
from heeler._schema.trace import RunStatus as RunStatus
from heeler._scorers.prices import cost_of as cost_of
from heeler._secrets.masking import Masker as Masker
from heeler._secrets.names import may_name_a_secret as may_name_a_secret
from heeler._secrets.redaction import Redactor as Redactor, redacted as redacted
from heeler._shared_list import SharedList as SharedList
from heeler._stores import (
    ACTION_KEY as ACTION_KEY,
    UNNAMED as UNNAMED,
    Filters as Filters,
    Location as Location,
    NoSuchTraceError as NoSuchTraceError,
    StoreBusyError as StoreBusyError,
    TooLargeError as TooLargeError,
    Traces as Traces,
    action_of as action_of,
    agent_of as agent_of,
    resolve_location as resolve_location,
    scheme_of as scheme_of,
)
from heeler._text import (
    EMAIL_ADDRESS as EMAIL_ADDRESS,
    counted as counted,
    listing as listing,
    printable as printable,
    shorten as shorten,
)
from heeler_toolkit._cli.options import (
    MOMENT as MOMENT,
    PERIOD as PERIOD,
    custom_scorers as custom_scorers,
    how_to_read as how_to_read,
    together as together,
    what_to_redact as what_to_redact,
    which_store as which_store,
)
from heeler_toolkit._cli.output import (
    refuse_to_overwrite as refuse_to_overwrite,
    write_out as write_out,
)
from heeler_toolkit._config import read_config as read_config
from heeler_toolkit._diagnosis.analysis import apply_rules as apply_rules
from heeler_toolkit._diagnosis.causes import Cause as Cause
from heeler_toolkit._diagnosis.earlier import Earlier as Earlier, earlier_runs as earlier_runs
from heeler_toolkit._diagnosis.findings import Finding as Finding, node_cited as node_cited
from heeler_toolkit._diagnosis.graph import ANSWER as ANSWER, INPUT as INPUT, Node as Node
from heeler_toolkit._diagnosis.replay import (
    Replay as Replay,
    resolve as resolve,
    safety_of as safety_of,
)
from heeler_toolkit._gate.significance import log_binomial as log_binomial
from heeler_toolkit._inputs.reader import (
    Reader as Reader,
    ReadOptions as ReadOptions,
    raise_for_bad_records as raise_for_bad_records,
)
from heeler_toolkit._periods import moment as moment, period as period
from heeler_toolkit._reports.figures import show_figure as show_figure, spread_of as spread_of
from heeler_toolkit._reports.html_common import (
    Mark as Mark,
    Row as Row,
    Timeline as Timeline,
    asset as asset,
    environment as environment,
    percent as percent,
    visible as visible,
)
from heeler_toolkit._reports.run_log import Entry as Entry
from heeler_toolkit._reports.steps import timeline_of as timeline_of
from heeler_toolkit._reports.terminal import (
    Line as Line,
    print_lines as print_lines,
    terminal_progress as terminal_progress,
)
from heeler_toolkit._runner.checking import (
    Checker as Checker,
    checks_with_secrets as checks_with_secrets,
)
from heeler_toolkit._runner.origin import CaseMatcher as CaseMatcher
from heeler_toolkit._suites.case import why_unmatched as why_unmatched
from heeler_toolkit._suites.fingerprint import suite_hash as suite_hash
