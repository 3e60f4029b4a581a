"""The records that everything else reads and writes.

``spans`` has what converters and hooks fill in, and ``trace`` what assembly makes of that for the
scorers. ``stored`` writes a trace as JSON. ``sharing`` keeps the prompts of a long run small,
``failures`` recognises results that report a failure, and ``digests`` hashes what is not kept.
"""
