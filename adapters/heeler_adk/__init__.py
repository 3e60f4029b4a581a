"""Reads Google ADK's sessions and events, without ADK.

``_converter`` cuts what ADK saves into invocations, and ``_invocations`` makes a run of each. ADK's
OpenTelemetry spans are read by ``heeler_otel``.
"""
