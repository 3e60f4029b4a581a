"""A run as turns and calls that can be edited, and made into a trace again.

A trace tells each fact several times: in a span, in every later prompt, and in its flat fields. A
script tells it once, so an edit cannot leave the copies at odds.
"""
