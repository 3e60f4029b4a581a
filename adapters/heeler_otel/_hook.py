"""The hook's entry point, which must be importable without the OpenTelemetry SDK."""


class OtelHook:
    """Any application instrumented with OpenTelemetry."""

    module = "opentelemetry.sdk.trace"

    def install(self) -> None:
        from heeler_otel._processor import watch_tracers

        watch_tracers()
