"""The content of a message, in either API: its words, and what they cite."""

from typing import Any

from heeler.plugin import Citation, as_text

_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_BINARY_PARTS = {
    **dict.fromkeys(("image_url", "input_image", "image", "computer_screenshot"), "(an image)"),
    **dict.fromkeys(("input_audio", "audio"), "(audio)"),
    **dict.fromkeys(("file", "input_file"), "(a file)"),
    **dict.fromkeys(("video_url", "input_video_reference"), "(a video)"),
}
KNOWN_PARTS = (*_TEXT_PARTS, *_BINARY_PARTS, "thinking", "reasoning")
_CITATIONS = ("url_citation", "file_citation", "container_file_citation")


def blocks_of(raw: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    parts = raw["content"] if isinstance(raw.get("content"), list) else ()
    return [part for part in parts if isinstance(part, dict) and part.get("type") == kind]


def read_citations(raw: dict[str, Any]) -> list[Citation]:
    """Chat Completions annotates the message and nests each note. Responses annotates the parts."""
    parts = raw["content"] if isinstance(raw.get("content"), list) else ()
    notes = (holder.get("annotations") for holder in (raw, *parts) if isinstance(holder, dict))
    citations = []
    for note in (note for listed in notes if isinstance(listed, list) for note in listed):
        if isinstance(note, dict) and note.get("type") in _CITATIONS:
            cited = inner if isinstance(inner := note.get(note["type"]), dict) else note
            said = {key: value for key, value in cited.items() if isinstance(value, str)}
            source = said.get("url") or said.get("filename")
            citations.append(Citation(source, said.get("quote"), said.get("file_id")))
    return citations


def read_content(content: Any, *, keep_data: bool) -> str | None:
    """Join the text parts. Pictures and sound get a placeholder only if there are no words."""
    if not isinstance(content, list):
        return None if content is None else as_text(content)
    kinds = [part.get("type") if isinstance(part, dict) else None for part in content]
    if keep_data and not (kinds and all(kind in KNOWN_PARTS for kind in kinds)):
        return as_text(content)
    texts = [
        part if isinstance(part, str) else as_text(part.get("text") or part.get("refusal") or "")
        for part, kind in zip(content, kinds, strict=True)
        if kind in _TEXT_PARTS or isinstance(part, str)
    ]
    texts = texts or [_BINARY_PARTS[k] for k in kinds if isinstance(k, str) and k in _BINARY_PARTS]
    return "\n".join(texts) if texts else None
