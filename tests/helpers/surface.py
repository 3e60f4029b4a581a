"""All that a program may rely on, as lines of text.

To write the lines anew, install the extra `all` and run: python tests/helpers/surface.py
"""

import ast
import inspect
import tempfile
import textwrap
from importlib import import_module, metadata
from pathlib import Path

import click

PINNED = Path(__file__).parents[1] / "promises"
CORE = ["heeler", "heeler.plugin", "heeler.testing", "heeler_monitor"]
ADAPTERS = [f"heeler_{name}" for name in (
    "inspect", "langchain", "langsmith", "llamaindex", "openai", "otel", "pydantic_ai",
)]  # fmt: skip
# Users read these and never build them, so their constructors are not promised.
RESULTS = [
    "Analysis",
    "Capture",
    "CaseResult",
    "Cause",
    "CheckResult",
    "Explanation",
    "File",
    "GroundingReport",
    "LiveSpan",
    "Report",
    "RunResult",
    "Sample",
    "Source",
    "Unwrapped",
]
# Heeler's own reader needs these. The docs do not show them, and no plugin may rely on them.
UNPROMISED = {
    "heeler.plugin.File": {"content", "tracker", "where"},
    "heeler.plugin.Record": {"offset", "position"},
}
# These are not imported by name, but public calls return them.
RETURNED = [
    "heeler_toolkit._sending.sending:Tally",
    "heeler_toolkit._diagnosis.causes:Components",
    "heeler_toolkit._diagnosis.differences:Difference",
    "heeler_toolkit._diagnosis.graph:Edge",
    "heeler_toolkit._diagnosis.graph:Node",
    "heeler_toolkit._diagnosis.replay:CheckChange",
    "heeler_toolkit._diagnosis.replay:Replay",
    "heeler_toolkit._runner.settings:RunOptions",
    "heeler._stores:Filters",
    "heeler_monitor._store.store:Store",
]


def python_lines(modules):
    for name in modules:
        module = import_module(name)
        for public in module.__all__:
            yield from _described(f"{name}.{public}", getattr(module, public))


def core_lines():
    yield from python_lines(CORE)
    for reference in RETURNED:
        module, _, name = reference.partition(":")
        yield from _members(f"<{name}>", getattr(import_module(module), name))


def command_lines():
    from heeler_toolkit import _config
    from heeler_toolkit._cli.main import main

    for name in main.list_commands(context := click.Context(main)):
        yield f"heeler {name}"
        for parameter in main.get_command(context, name).params:
            yield f"heeler {name} {_parameter(parameter)}"
    for point in sorted(metadata.distribution("heeler").entry_points):
        if point.group != "heeler.commands":
            yield f"entry point {point.group} {point.name}"
    for key in sorted(["suite", "plugins", "watch", *_config._TYPES]):
        yield f"[tool.heeler] {key}"
    for extra in metadata.metadata("heeler").get_all("Provides-Extra"):
        yield f"extra {extra}"


def route_lines():
    from heeler_monitor import _ui
    from heeler_monitor._opening import open_database
    from heeler_monitor._server.app import create_app

    with tempfile.TemporaryDirectory() as folder:
        database = open_database(Path(folder, "db"), create=True)
        described, pages = create_app(database).openapi(), _ui.router(database).routes
        database.close()
    for path, methods in described["paths"].items():
        for method, operation in methods.items():
            query = [one["name"] for one in operation.get("parameters", []) if one["in"] == "query"]
            yield " ".join([method.upper(), path, *query])
    for name, schema in described["components"]["schemas"].items():
        yield f"{name} {{{', '.join(schema['properties'])}}}"
    for page in pages:
        yield f"{','.join(sorted(page.methods))} {page.path}"


def _described(name, value):
    if inspect.isclass(value):
        yield name if value.__name__ in RESULTS else name + _signature(value)
        yield from _members(name, value)
    elif inspect.isfunction(value):
        yield name + _signature(value)
    else:
        yield f"{name} = {value!r}" if isinstance(value, str) else name


def _members(name, owner):
    """Leave out what a public base class has, and what a constructor shows."""
    from heeler import Scorer

    if issubclass(owner, Scorer) and owner is not Scorer:
        shown = {*dir(Scorer), *inspect.signature(owner).parameters}
    else:
        is_result = name.startswith("<") or owner.__name__ in RESULTS
        shown = set() if is_result else set(_parameters(owner))
    own = [base for base in owner.__mro__ if base.__module__.startswith("heeler")]
    names = {n for base in own for n in (*vars(base), *_assigned(base))} - shown
    names -= UNPROMISED.get(name, set())
    for member in sorted(n for n in names if not n.startswith("_")):
        value = getattr(owner, member, None)
        is_method = callable(value) and inspect.isroutine(value)
        yield f"{name}.{member}{_signature(value) if is_method else ''}"


def _assigned(owner):
    """Yield the attributes that a class declares, or that its methods set."""
    yield from inspect.get_annotations(owner)
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(owner)))):
        match node:
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                yield name


def _parameters(value):
    if getattr(value, "_is_protocol", False):
        return {}
    try:
        return inspect.signature(value).parameters
    except ValueError:  # an exception that takes whatever Exception does
        return {}


def _signature(value):
    bare = [
        p.replace(annotation=p.empty, default=_default(p.default))
        for p in _parameters(value).values()
        if p.name != "self" and not p.name.startswith("_")
    ]
    return str(inspect.Signature(bare)).replace("Ellipsis", "...")


def _default(value):
    plain = value is inspect.Parameter.empty or value is None or value == ()
    if plain or (isinstance(value, int | float | str) and len(repr(value)) < 40):
        return int(value) if isinstance(value, int) and not isinstance(value, bool) else value
    return ...


def _parameter(parameter):
    if isinstance(parameter, click.Argument):
        name = parameter.name.upper() + "..." * (parameter.nargs == -1)
        return name if parameter.required else f"[{name}]"
    choices = getattr(parameter.type, "choices", None)
    value = "" if parameter.is_flag else f" {'|'.join(choices)}" if choices else " VALUE"
    return (
        "/".join(parameter.opts)
        + value
        + "..." * parameter.multiple
        + " (required)" * parameter.required
    )


SURFACES = {
    "python": core_lines,
    "commands": command_lines,
    "routes": route_lines,
    "adapters": lambda: python_lines(ADAPTERS),
}


def check(name):
    pinned, now = set((PINNED / f"{name}.txt").read_text().splitlines()), set(SURFACES[name]())
    assert sorted(pinned - now) == [], (
        "these were promised; only an optional addition may alter one"
    )
    assert sorted(now - pinned) == [], (
        "make these private, or promise them: python tests/helpers/surface.py"
    )


if __name__ == "__main__":
    for name, lines in SURFACES.items():
        (PINNED / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines()))
