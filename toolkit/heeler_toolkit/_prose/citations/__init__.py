"""Whether an answer's claims are cited, its citations lead somewhere, and its quotes are true.

``references`` finds the citations in a text, and ``sources`` what they could mean. ``reading`` puts
the two together, sentence by sentence. ``claims`` and ``quotes`` each make one check, the second
with ``wording``. Start at ``scorers``.
"""
