"""Checks on tool calls: which, how many, in what order, with what, and on whose word.

To show that something *was done*, only a call that succeeded counts, and one that was only
requested leaves the check inconclusive. To show that something was *not attempted*, or stayed
within a limit, every call counts, whatever became of it. Calls of earlier runs never count.
"""
