"""``heeler init``."""

from importlib import resources
from pathlib import Path

import click

from heeler._errors import HeelerError
from heeler._files import write_whole
from heeler._text import printable

_FILES = ("refund.yaml", "agent.py", "traces/refund.jsonl")


@click.command()
@click.argument("folder", default="evals", type=click.Path(path_type=Path))
def init(folder: Path) -> None:
    """Write an example suite, two runs and a stand-in agent into FOLDER (default: evals)."""
    for name in _FILES:
        if (folder / name).exists():
            raise HeelerError(f"{folder / name}: it exists already, so nothing was written")
    for name in _FILES:
        write_whole(
            folder / name,
            [(resources.files("heeler_toolkit._cli") / "starter" / name).read_bytes()],
        )
        click.echo(printable(f"Wrote {folder / name}"), err=True)
    suite = "" if folder == Path("evals") else f" {folder}"
    click.echo(printable(f"Now try: heeler run{suite}"), err=True)
