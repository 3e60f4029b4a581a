"""Users' logs of messages, requests, replies, streams and batches, in any provider's form.

A log has no fixed layout, so each record is searched for what ``heeler_payloads`` can read. The
modules, in the order in which a file passes through them:

- ``_converters`` tells which provider a log is from.
- ``_files`` cuts a file into entries, and joins what was logged over several records.
- ``_records`` finds the conversation and the replies in one record.
- ``_services`` knows the records that providers write themselves, such as a batch's.
- ``_streams`` sorts the pieces of streamed replies.
- ``_chains`` links each request to the reply whose tool calls it answers.
- ``_runs`` builds the spans.

The converters differ only in which files they claim. Each reads every provider.
"""

from heeler_logs._chains import read_runs
from heeler_logs._converters import is_span_export, provider_of
from heeler_logs._runs import new_run

__all__ = ["is_span_export", "new_run", "provider_of", "read_runs"]
