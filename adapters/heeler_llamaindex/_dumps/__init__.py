"""Reading what LlamaIndex's objects write as JSON. Nothing here needs the framework.

`shapes` finds the dumps in a record, and `records` decides which of them make one run. `events`
reads an agent's stream, `spans` histories and responses, and `messages` the messages in either.
"""
