"""All that Heeler knows of language, for scorers, diagnosis, suggest and mutate to share.

There is one way to normalise text (``text``), to find its words, stems and negations (``words``),
its sentences (``sentences``), its numbers (``numbers``) and its dates (``moments``), and one answer
to what a verb or a tool's name does (``actions``). The word lists are in ``english``.
"""
