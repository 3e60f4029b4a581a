# What the monitor may use of the core and the toolkit, beyond `heeler` and `heeler.plugin`.
# A name that is public there is imported from there, and a test fails if one here is unused.
# isort: skip_file

# Recording calls inside an agent, for `@watched` and `log_action`. These must stay quick to import.
from heeler._capture.capture import (
    Destination as Destination,
    check_destination as check_destination,
    keep_only_hashes as keep_only_hashes,
    new_run as new_run,
)
from heeler._capture.decorating import (
    TracedFunction as TracedFunction,
    is_an_answer as is_an_answer,
    wrap_in_steps as wrap_in_steps,
)
from heeler._capture.keeping import Keep as Keep
from heeler._capture.recording import Recording as Recording, new_id as new_id, now as now
from heeler_toolkit._sending.sending import Tally as Tally, sender as sender
from heeler._schema.digests import (
    ARGUMENTS_KEY as ARGUMENTS_KEY,
    INPUT_HASH_KEY as INPUT_HASH_KEY,
    OUTPUT_LENGTH_KEY as OUTPUT_LENGTH_KEY,
    hash_of as hash_of,
)

# What every store shares: how one is named, how runs are listed, and the errors to act on.
from heeler._schema.trace import RunStatus as RunStatus
from heeler._stores import (
    ACTION_KEY as ACTION_KEY,
    Filters as Filters,
    Location as Location,
    NoSuchTraceError as NoSuchTraceError,
    StoreBusyError as StoreBusyError,
    TooLargeError as TooLargeError,
    Traces as Traces,
    UNNAMED as UNNAMED,
    action_of as action_of,
    agent_of as agent_of,
    resolve_location as resolve_location,
    scheme_of as scheme_of,
)

# Keeping connections safe across a fork.
from heeler._forking import fork_lock as fork_lock, in_each_child as in_each_child

# Turning traces into bytes and back, as the store and the API hold them.
from heeler._json import dumps as dumps, loads as loads, make_encodable as make_encodable
from heeler._schema.stored import (
    abridge as abridge,
    from_stored as from_stored,
    restore as restore,
    to_line as to_line,
)
from heeler._shared_list import SharedList as SharedList

# Reading runs from files and request bodies, for `heeler import` and the REST API.
from heeler._reading.losses import (
    describe_bad_records as describe_bad_records,
    raise_for_bad_records as raise_for_bad_records,
)
from heeler._reading.sources import BytesInMemory as BytesInMemory
from heeler_toolkit._inputs.reader import (
    ReadOptions as ReadOptions,
    Reader as Reader,
)

# Making a trace from spans, and deriving its figures.
from heeler._assembly.assemble import assemble as assemble
from heeler._assembly.gaps import root_is_missing as root_is_missing
from heeler._assembly.outline import Outline as Outline
from heeler._assembly.tree import SpanTree as SpanTree
from heeler._schema.digests import call_digests as call_digests, run_digest as run_digest
from heeler_toolkit._prices import cost_of as cost_of

# Keeping secrets out of lists, pages and alerts.
from heeler._secrets.masking import Masker as Masker
from heeler._secrets.names import may_name_a_secret as may_name_a_secret
from heeler._secrets.redaction import Redactor as Redactor, redacted as redacted
from heeler._text import EMAIL_ADDRESS as EMAIL_ADDRESS

# Analysing and replaying a stored run.
from heeler._registry import entry_points as entry_points
from heeler_toolkit._diagnosis.analysis import apply_rules as apply_rules
from heeler_toolkit._diagnosis.earlier import earlier_runs as earlier_runs
from heeler_toolkit._diagnosis.findings import node_cited as node_cited
from heeler_toolkit._diagnosis.graph import ANSWER as ANSWER, INPUT as INPUT, Node as Node
from heeler_toolkit._diagnosis.replay import (
    Replay as Replay,
    resolve as resolve,
    safety_of as safety_of,
)

# The watchdog's settings and statistics, and scoring a suite on one run at a time.
from heeler._patterns import PatternTimeoutError as PatternTimeoutError
from heeler_toolkit._config import read_config as read_config
from heeler_toolkit._gate.significance import log_binomial as log_binomial
from heeler_toolkit._reports.figures import spread_of as spread_of
from heeler_toolkit._runner.checking import (
    Checker as Checker,
    checks_with_secrets as checks_with_secrets,
)
from heeler_toolkit._runner.origin import CaseMatcher as CaseMatcher
from heeler_toolkit._suites.case import why_unmatched as why_unmatched
from heeler_toolkit._suites.fingerprint import suite_hash as suite_hash

# The reports' templates and timeline, which the web UI shares.
from heeler_toolkit._reports.html_common import (
    Mark as Mark,
    Row as Row,
    Timeline as Timeline,
    asset as asset,
    environment as environment,
    percent as percent,
    visible as visible,
)
from heeler_toolkit._reports.stand_ins import mark_of as mark_of, notes_on_trace as notes_on_trace
from heeler_toolkit._reports.steps import timeline_of as timeline_of

# Options and output, so that the monitor's commands behave as the others do.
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
from heeler_toolkit._periods import moment as moment, period as period
from heeler_toolkit._reports.terminal import (
    Line as Line,
    print_lines as print_lines,
    terminal_progress as terminal_progress,
)

# Errors, warnings and wording.
from heeler._errors import (
    BadArgumentError as BadArgumentError,
    ProblemsError as ProblemsError,
    describe as describe,
    how_to_install as how_to_install,
    unknown as unknown,
)
from heeler._registry import warn as warn
from heeler._text import (
    counted as counted,
    listing as listing,
    printable as printable,
    shorten as shorten,
)
from heeler_toolkit._reports.figures import show_figure as show_figure
