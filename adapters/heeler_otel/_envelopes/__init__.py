"""The containers that OpenTelemetry spans are exported in. None of them knows a vocabulary.

Each reader yields the ``entries`` of a file. ``otlp`` reads OTLP's JSON, ``protobuf`` its binary
form, ``jaeger`` Jaeger's JSON, and ``flat`` any span that is an object or a row of its own.
``finding`` chooses among the JSON readers.
"""
