"""Writing captured runs to stores, in the background, however the process ends.

``sending`` takes each run from a capture, and ``outbox`` queues and writes the runs of one store.
``termination`` finishes that work before an exit that runs no exit handlers.
"""
