"""An answer as sentences, each with the citations that it carries."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from heeler._language.sentences import sentence_ends
from heeler._language.text import canonical
from heeler_toolkit._prose.citations.references import Reference
from heeler_toolkit._prose.declining import asserted

QUOTED = (
    r'(?<![A-Za-z\d])"(?! )(?:[^"\n]++"|(?:[^"\n]|\n(?!\n))++(?<!\s)"(?!\w))'
    r'|„[^„"\n]++"|«[^«»\n]++»|「[^「」\n]++」'
    r"|(?<![^\s(])'(?![ \d])(?:[^'\n]|(?<=\w)'(?=\w))++'"
)
LIST_MARK = r"(?:[-*+•]|\(?\d{1,2}[.)]) "
_CODE = r"(?s)```.*?```|`[^`\n]+`"
_AMOUNT_AS_CODE = r"`([$€£¥]\d[\d,.]*+|\d[\d,.]*+ ?%)`"


class Sentence(NamedTuple):
    text: str
    words: str
    """The text without its citations."""
    references: list[Reference]
    introduction: "Sentence | None"
    """The line that ends in a colon, if this is an item or a quotation under one."""
    in_block_quote: bool
    line: int


def prose(answer: str) -> str:
    """Drop code, where ``items[1]`` is no citation and 404 no claim."""
    text = re.sub(_AMOUNT_AS_CODE, r"\1", canonical(answer))
    return re.sub(_CODE, lambda code: "…" if "\n" not in code[0] else "\n", text)


def split(text: str, references: Sequence[Reference] = ()) -> list[Sentence]:
    """``references`` are in order. One that follows a full stop belongs to the words before it."""
    letters = list(text.replace("\0", " "))
    for reference in references:
        letters[reference.start : reference.end] = "\0" * (reference.end - reference.start)
    masked, starts = "".join(letters), [reference.start for reference in references]
    sentences, introduction, in_block_quote, line, start = [], None, False, 0, 0
    for end in _ends(masked):
        opens_a_line = start == 0 or text[start - 1] == "\n"
        line += opens_a_line
        if written := text[start:end].strip():
            if opens_a_line:
                in_block_quote = written.startswith(">")
                if not re.match(f'[>"]|{LIST_MARK}', written):
                    introduction = None
            carried = references[bisect_left(starts, start) : bisect_left(starts, end)]
            words = re.sub(r"\0+", " ", masked[start:end]).strip()
            sentence = Sentence(
                written, words, _upheld(carried, written), introduction, in_block_quote, line
            )
            sentences.append(sentence)
            if written.rstrip("*").endswith(":") and introduction is None:
                introduction = sentence
        start = end
    return _with_later_citations(sentences)


def _with_later_citations(sentences: list[Sentence]) -> list[Sentence]:
    """A citation alone on a line covers the sentence above, and one in a block quote all before."""
    for index in range(len(sentences) - 1, 0, -1):
        before, sentence = sentences[index - 1], sentences[index]
        is_bare = not re.search(r"\w", sentence.words) and not re.match(LIST_MARK, sentence.text)
        same_quote = before.in_block_quote and sentence.in_block_quote
        same_quote = same_quote and sentence.line - before.line <= 1
        if not before.references and (is_bare or same_quote):
            sentences[index - 1] = before._replace(references=sentence.references)
    return sentences


def _upheld(references: Sequence[Reference], sentence: str) -> list[Reference]:
    """To say that a rule cannot be found is not to cite it."""
    rules = {reference.name for reference in references if reference.regulation}
    said = asserted(sentence) if rules else ""
    denied = {name for name in rules if name not in said}
    return [reference for reference in references if reference.name not in denied]


def _ends(masked: str) -> Iterator[int]:
    # No sentence ends inside a quotation.
    closed = re.sub(QUOTED, lambda m: "q" * (len(m[0]) - 2) + m[0][-2:], masked)
    # In doubt a sentence ends, so that one citation never covers two claims.
    return sentence_ends(closed, whole_names=False)
