"""English clauses: what they ask for, agree to, mention and report as done.

``clauses`` splits a message, and ``mentions`` finds the actions in a clause. ``requests`` reads
what is asked for or proposed, ``consent`` a yes or a no, and ``reported`` what is said to be done.
``fit`` matches an action with a call. ``moments`` reads dates and times, and ``lexicon`` has the
lists of words.
"""
