"""The one place where Heeler decides what a word, a number or a tool's name means.

``text`` normalises text, ``words`` splits and stems it, ``numbers`` reads its quantities, and
``phrases`` searches it. ``actions`` and ``verbs`` say what a tool or a verb does. ``marks``
compares text in which secrets are masked. Reading whole sentences is left to the toolkit.

Most patterns here are strings, which ``re`` compiles on first use, so that importing a scorer is
quick.
"""
