"""Editing a run so that every copy of a fact changes together.

A trace tells of a tool call several times: in the call's span, in the reply that asked for it, in
every later prompt, and in its flat fields. `from_trace` regroups a trace's own spans and messages
so that each fact is there once, `run` has the edits, and `to_trace` writes the copies out again.

Editing the spans or the flat fields directly would be less code, but gives wrong mutants. This was
measured on 445 runs with tool calls from the recordings in `fixtures/`:

- Deleting a call's span and assembling the run again removed just that call for 95 of 824 calls,
  since assembly finds a call in the messages too. The edit here removes it for 806.
- Changing only the flat fields (calls, answer, documents and tokens) gave another verdict from
  one of seven built-in checks on 494 of 3,859 mutants, since checks also read the messages.
"""
