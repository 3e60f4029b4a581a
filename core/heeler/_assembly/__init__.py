"""Making a trace out of the spans of one run.

Converters, dialects and hooks only translate what was recorded into spans. All the counting is
done here, once for every format. ``assemble`` is the way in, and calls the other modules in order:

1. ``tree`` links the spans, and ``duplicates`` merges those that record the same call.
2. ``outline`` tells the model calls that talk to the user from those of sub-agents and judges.
3. ``conversation`` takes each message once from prompts that repeat the conversation.
4. ``requests`` and ``tool_calls`` match the calls that were asked for with the calls that ran,
   and ``approvals`` adds what a person decided on them.
5. ``outcome``, ``cut_offs``, ``documents`` and ``usage`` find the answer, the status, what was
   retrieved and what it cost.
6. ``gaps`` and ``written_actions`` say what the source did not record.

``join`` makes one trace of the several runs of a conversation.
"""
