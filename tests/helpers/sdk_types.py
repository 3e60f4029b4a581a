"""Listing what a provider's SDK defines, out of its generated types."""

from typing import Annotated, Literal, Required, get_args, get_origin, get_type_hints

from heeler._assembly.assemble import assemble
from heeler.plugin import Run, Span, ending_of
from heeler_payloads import read_reply


def members(annotation):
    """Return the classes and literal values in a union, however it is wrapped."""
    annotation = getattr(annotation, "__value__", annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is None:
        return [] if annotation in (str, type(None)) else [annotation]
    if origin is Literal:
        return list(arguments)
    inner = arguments[:1] if origin in (Annotated, Required) else arguments
    return [member for argument in inner for member in members(argument)]


def field(holder, name):
    """Return the annotation of a field, of a Pydantic model or of a TypedDict."""
    if hasattr(holder, "model_fields"):
        return holder.model_fields[name].annotation
    return get_type_hints(holder)[name]


def types_in(*unions):
    """Return every value that the members of some unions may have as their ``type``."""
    classes = [member for union in unions for member in members(union)]
    found = {kind for member in classes for kind in members(field(member, "type"))}
    assert found
    return found


def unknown_endings(*unions):
    reasons = {reason for union in unions for reason in members(union)}
    assert reasons
    return {r for r in reasons if not ending_of(Span(id="", kind="llm", name="", finish_reason=r))}


def trace_of(reply):
    call = Span(id="call", kind="llm", name="chat")
    steps = read_reply(call, reply)
    return assemble(Run(id="run", spans=[call, *steps]))
