"""Reading the web UI's pages without a browser."""

import re
from html import unescape


def part(page, id):
    """Return what is inside the element with this id."""
    opening = re.search(rf'<(\w+) id="{id}"[^>]*>', page.text)
    rest, depth = page.text[opening.end() :], 1
    for tag in re.finditer(rf"<(/?){opening[1]}\b", rest):
        if not (depth := depth + (-1 if tag[1] else 1)):
            return rest[: tag.start()]
    raise AssertionError(f"{id} is not closed")


def text_of(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def links(html):
    """Map the text of each link to its address."""
    found = re.findall(r'<a [^>]*href="([^"]*)"[^>]*>(.*?)</a>', html, re.DOTALL)
    return {text_of(text): unescape(address) for address, text in found}
