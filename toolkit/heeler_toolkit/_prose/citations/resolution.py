"""Whether each citation leads to a source."""

from heeler._scorers.result import Evidence
from heeler._text import quote, shorten
from heeler_toolkit._prose.citations.reading import Findings, Reading
from heeler_toolkit._prose.citations.references import Reference, key_of

_MAY_NOT_CITE = "no source has this name and year, but they may not be meant as a citation"


def check_references(reading: Reading) -> Findings:
    """With known sources, the citations that a provider recorded must be among them too."""
    missing = None if reading.sources.closed else reading.missing
    found = Findings([], [], [], missing or _MAY_NOT_CITE)
    unresolved = found.doubts if missing else found.faults
    seen = set()
    for sentence in reading.sentences:
        for reference in sentence.references:
            if key_of(reference.name) in seen:
                continue
            seen.add(key_of(reference.name))
            name = shorten(reference.name)
            if sources := reading.resolve(reference):
                found.sound.append(Evidence(name, sources[0].where, sources[0].span_id))
            else:
                (found.doubts if reference.is_doubtful else unresolved).append(
                    reading.reply.evidence(f"in {quote(sentence.text)}")._replace(where=name)
                )
    for citation in reading.recorded:
        names = [name for name in (citation.id, citation.source) if name]
        if names and seen.isdisjoint(map(key_of, names)):
            seen.add(key_of(names[0]))
            known = any(reading.sources.resolve(Reference(name, 0, 0)) for name in names)
            recorded = reading.reply.evidence("a recorded citation")._replace(
                where=shorten(names[0])
            )
            (found.sound if known else unresolved).append(recorded)
    return found
