"""The parts that every provider has in some spelling: words, thoughts, attachments and results."""

from typing import Any

from heeler.plugin import Citation, as_text
from heeler_payloads.reading import PartReader, Reading
from heeler_payloads.values import Json, first, label, mapping, objects

TEXT_TYPES = ("text", "input_text", "output_text", "refusal")
ATTACHMENTS = {
    **dict.fromkeys(
        ("image", "image_url", "image-url", "image-data", "input_image", "computer_screenshot"),
        "(an image)",
    ),
    **dict.fromkeys(("audio", "audio_url", "audio-url", "input_audio"), "(audio)"),
    **dict.fromkeys(("video", "video_url", "video-url", "input_video_reference"), "(a video)"),
    **dict.fromkeys(("document", "document_url", "document-url", "text-plain"), "(a document)"),
    **dict.fromkeys(
        (
            "binary", "blob", "container_upload", "file", "file-data", "file-url", "file_data",
            "fileData", "inline_data", "inlineData", "input_file", "media", "uri",
        ),
        "(a file)",
    ),
}  # fmt: skip
"""The placeholder that stands for each type of attachment."""
_SOURCE_KEYS = ("url", "uri", "source", "filename", "document_title", "title")
# A text part may have these beside its words. With any other key, it is a tool's own data.
_TEXT_KEYS = {
    "type", "text", "annotations", "citations", "cache_control", "id", "index", "extras", "meta",
    "_meta", "logprobs", "providerOptions",
}  # fmt: skip
# A part holds a picture or a file if it has one of these keys, or has only the keys of a link.
_MEDIA_KEYS = (
    "source", "data", "base64", "image_url", "file_id", "file_data", "file_url", "input_audio",
)  # fmt: skip
_MEDIA_LINK_KEYS = {"type", "url", "mime_type", "id"}
# A web search's pages are encrypted for the provider alone.
_ENCRYPTED_KEYS = ("encrypted_content", "encrypted_index", "encrypted_stdout")


def _read_text(part: Json, reading: Reading) -> None:
    citations = None
    if "annotations" in part or "citations" in part:
        citations = citations_in(objects(part.get("annotations")) + objects(part.get("citations")))
    reading.say(first(part, "text", "content", "refusal"), citations)


def _read_untyped_text(part: Json, reading: Reading) -> None:
    if part.get("thought"):
        reading.think(part["text"])
    else:
        reading.say(part["text"])


def read_thought(part: Json, reading: Reading) -> None:
    for key in ("summary", "content", "thinking", "reasoning", "text"):
        thought = part.get(key)
        if isinstance(thought, list):
            for paragraph in objects(thought):
                reading.think(paragraph.get("text"))
        else:
            reading.think(thought)


def _attachment_reader(placeholder: str) -> PartReader:
    return lambda part, reading: reading.attach(placeholder)


PARTS: dict[str, PartReader] = {
    **dict.fromkeys(TEXT_TYPES, _read_text),
    **dict.fromkeys(("reasoning", "thinking"), read_thought),
    **{kind: _attachment_reader(placeholder) for kind, placeholder in ATTACHMENTS.items()},
}
KEYED_PARTS: dict[str, PartReader] = {
    **{kind: PARTS[kind] for kind in ATTACHMENTS},
    "text": _read_untyped_text,
}


def citations_in(notes: list[Json]) -> list[Citation]:
    """Read the annotations of a text as citations.

    Chat Completions nests an annotation's fields under its type, and LangChain under ``extras`` or
    ``value``.
    """
    citations = []
    for note in notes:
        nested = (mapping(note.get(key)) for key in (str(note.get("type")), "extras", "value"))
        fields = {key: value for holder in (*nested, note) for key, value in holder.items()}
        if note.get("type") != "file_path":  # a link to a file that the model made
            source = label(fields, *_SOURCE_KEYS)
            quote = label(fields, "cited_text", "quote")
            citations.append(Citation(source, quote, label(fields, "file_id")))
    return citations


def result_text(content: Any) -> str | None:
    """Return what a tool gave back, as text.

    A list of text and pictures is their words and placeholders. Anything else is data, and becomes
    JSON without what is binary or encrypted.
    """
    if content is None or isinstance(content, str):
        return content
    if isinstance(content, list) and content:
        words = [_words_of(part) for part in content]
        if None not in words:
            return "\n".join(filter(None, words))
    return as_text(_readable(content))


def document_text(document: Json) -> str | None:
    """Return the text of a document or a search result. That of a PDF is binary, and is None."""
    source = mapping(document.get("source")) or document
    if source.get("type") == "text":
        return label(source, "data")
    return result_text(source.get("content") or source.get("text") or None)


def _words_of(part: Any) -> str | None:
    """Return what a part of a result says, or None if it is data."""
    if not isinstance(part, dict):
        return None
    # Bedrock's parts have no type, but one key that says what they are.
    kind = part.get("type")
    inner = part
    if kind is None and len(part) == 1:
        [(kind, inner)] = part.items()
        if kind in ("text", "json"):
            return as_text(inner)
    if not isinstance(kind, str) or not isinstance(inner, dict):
        return None
    if kind in TEXT_TYPES:
        return as_text(part.get("text") or "") if part.keys() <= _TEXT_KEYS else None
    if kind in ("document", "search_result", "searchResult") and (text := document_text(inner)):
        return text
    return ATTACHMENTS.get(kind) if _holds_media(inner) else None


def _holds_media(part: Json) -> bool:
    """Tell an attachment from a row of a tool's own data, which may have the type "file" too."""
    return not part.keys().isdisjoint(_MEDIA_KEYS) or part.keys() <= _MEDIA_LINK_KEYS


def _readable(value: Any) -> Any:
    """Return data with placeholders for what is binary, and without what is encrypted."""
    if isinstance(value, list):
        return list(map(_readable, value))
    if not isinstance(value, dict):
        return value
    kind = str(value.get("type"))
    if kind == "base64":
        return f"({value.get('media_type') or 'binary data'})"
    if kind in ("image", "audio", "file", "media") and first(value, "base64", "data") is not None:
        return ATTACHMENTS[kind]
    if value.get("file_type") in ("image", "pdf") and "content" in value:
        return value | {"content": "(binary data)"}
    return {key: _readable(item) for key, item in value.items() if key not in _ENCRYPTED_KEYS}
