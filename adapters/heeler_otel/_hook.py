"""The hook's entry point, which must be importable without the OpenTelemetry SDK."""


class OtelHook:
    """Any application instrumented with OpenTelemetry."""

    module = "opentelemetry.sdk.trace"

    def install(self) -> None:
        from heeler_otel._processor import watch_tracers
        from heeler_otel._unreplaced_tools import stop_unreplaced_tools

        watch_tracers()
        stop_unreplaced_tools()
