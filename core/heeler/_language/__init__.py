"""All that Heeler knows of language, for scorers, diagnosis, suggest and mutate to share.

There is one way to normalise text (``text``), to find its words, stems and negations (``words``),
its sentences (``sentences``), its numbers (``numbers``), its dates (``moments``) and a phrase in it
(``phrases``), and one answer to what a verb or a tool's name does (``actions``). The word lists of
general use are in ``english``.

On those rests the reading of talk about actions: what verbs mean (``verbs``), which actions a
clause (``clauses``) speaks of (``mentions``), whether a call is one of them (``fit``), and which
are asked for or proposed (``requests``), agreed to (``consent``) or said to be done (``reported``).
"""
