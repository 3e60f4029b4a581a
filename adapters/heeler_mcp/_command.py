"""``heeler mcp``. This module imports without the SDK, since ``heeler --help`` loads it."""

import click

from heeler import HeelerError


@click.command()
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="Stop a call that takes longer.",
)
def mcp(timeout: float) -> None:
    """Serve checks and diagnosis to a coding agent, by MCP on stdio."""
    try:
        from heeler_mcp._server import serve
    except ImportError as error:
        advice = 'install the `mcp` extra (in a clone: pip install ".[mcp]")'
        raise HeelerError(f"the MCP SDK cannot be imported ({error}); {advice}") from error
    serve(timeout)
