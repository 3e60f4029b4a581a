"""All that Heeler knows of language, for scorers, diagnosis, suggest and mutate to share.

There is one way to normalise text (``text``), to find its words, stems and negations (``words``),
its sentences (``sentences``), its numbers (``numbers``), its dates (``moments``) and a phrase in it
(``phrases``), and one answer to what a verb or a tool's name does (``actions``). The word lists of
general use are in ``english``.

On those rests the reading of talk about actions: which are spoken of (``mentions``), asked for or
proposed (``requests``), agreed to (``consent``) and said to be done (``deeds``).
"""
