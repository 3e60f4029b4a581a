"""The containers that OpenTelemetry spans are exported in. None of them knows a vocabulary."""
