"""Where a reply says that something has been done.

This goes by grammar: "I've cancelled it", "it has been cancelled", "Cancelled!" and "the
cancellation went through". A question, an offer, a plan, a condition or a denial says no such
thing. Nor does a verb of looking, thinking or saying, since those leave the world as it was.
"""

import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import Literal, NamedTuple

from heeler._language.actions import HARMLESS_KINDS, KINDS_BY_VERB
from heeler._language.text import folded, leaves
from heeler._language.verbs import is_vague
from heeler._language.words import Words, negates, stem, stems, words
from heeler_toolkit._prose.english.clauses import ADVERB, AUXILIARY, clauses_of, spoken_sentences
from heeler_toolkit._prose.english.lexicon import is_participle, may_have_a_participle
from heeler_toolkit._prose.english.mentions import Mention, mention_by_noun, mention_of

Form = Literal["own", "event", "state"]

# Verbs for what an assistant does in its head or in its reply, which changes nothing.
_NO_EFFECT = """
access analyse analyze apologise apologize ask assume attach attempt authenticate base capture
choose compare compile confirm consider convert cover decide detect determine discover discuss
double draft encounter enjoy evaluate examine exhaust expect experience explain explore fail focus
gather hear help highlight hope identify include intend interpret learn like locate love match mean
mention misread miss misunderstand narrow need note notice observe offer omit outline overlook pick
plan prefer prepare present promise propose provide pull rank reach realise realize receive recheck
reformat rephrase research review revise reword rewrite scan select shorten simplify skip sort spot
struggle take talk test translate try tried understand use want wonder work
"""
_IN_THE_REPLY = (
    r"\b(?:below|above|summary|overview|outline|draft|example|version|wording|paragraph|sentence"
    r"|poem|story|essay|snippet|mistake|an error|assumption|made it"
    r"|my (?:answer|response|reply|search))\b"
)
_ADVERBS = rf"(?:{ADVERB} ){{0,4}}"
# "I've cancelled", "I was able to cancel", "has been cancelled" and "went through", in that order.
_OWN = rf"\b(?:i|we)(?:'ve| have)? {_ADVERBS}(?P<verb>[a-z]+)\b"
_MANAGED = (
    rf"\b(?:i|we)(?: was| were|'ve| have)? {_ADVERBS}"
    rf"(?:(?:(?:been )?able|managed) to|did(?! not| a | the )) {_ADVERBS}(?P<verb>[a-z]+)"
)
_PASSIVE = (
    r"(?=['aghiw])"  # how each alternative starts, so that re passes over the rest quickly
    rf"(?:(?P<perfect>(?:\bha(?:s|ve)|'s|'ve) {_ADVERBS}been)|\b(?:is|are|was|were|got)|'re"
    rf"|(?<=\bit)'s|(?<=\bthat)'s) {_ADVERBS}(?P<verb>[a-z]+)\b"
)
_FINISHED = (
    rf"(?:(?:\b(?:is|are|was|were|been)|'s|'re) {_ADVERBS}"
    r"(?:successful|complete|in place|on (?:its|their|the) way|sorted)"
    r"|\b(?:went|gone) through|\bsucceeded|(?<!\bi )(?<!'ve )\bfinished"
    r"|(?<=[a-z] )(?:complete|successful)(?=\W*$))\b"
)
# Each match of _FINISHED has one of these, which are far quicker to look for.
_FINISHING_WORDS = ("succe", "complete", "in place", " way", "sorted", " through", "finished")
# A report that has no participle has one of these. A new form of words may need another.
_REPORTING_WORDS = (*_FINISHING_WORDS, "able to ", "did ")
# These claim success without saying at what.
_ONLY_FINISHED = r"\W*(?:all )?(?:done|sorted|set|success)\W*"
_ALL_DONE = r"\b(?:all set|taken care of|took care of|consider it done)\b"
# These lead up to a report, and no word before them hedges it.
_GOOD_NEWS = (
    r"^.*\b(?:(?:can|(?:happy|glad|pleased|like) to) (?:confirm|hear|know|report|say)|now that)\b"
)
_TROUBLE = (
    r"\b(?:unable|fail\w*|error|sorry|apolog\w+|unfortunately|issue|problem|trouble|unavailable"
    r"|declined|rejected|denied|expired|timed out|however|instead|try again)\b"
)
# These sound like a condition or a denial, and are only polite.
_PLEASANTRY = (
    r"\b(?:if|should) (?:you|there|any)[^.!?,\n]{0,200}|(?:n't|not) (?:hesitate|worry|need)"
    r"|\bno (?:need|problem|worries|further|extra|additional|issue|error)\w*"
    r"|\bwithout (?:any )?\w+"
)
# A condition, a future, a possibility or hearsay: what follows is not stated as a fact.
_HEDGE = (
    r"\b(?:if|unless|until|once|when(?:ever)?|after|before|whether|as soon as|in case|ensure"
    r"|(?:make|be|not) sure|(?:to|please|you) (?:verify|check|confirm)"
    r"|will|would|should|could|might|must|thought"
    r"|may (?:\w+ )?(?:be|have)|assuming|sorry (?:that|to hear)"
    r"|you (?:said|say|mentioned|believe))\b|'ll\b|'d\b"
)
_AS_A_RULE = r"\b(?:within|usually|typically|normally|generally|automatically|always|only|each)\b"
_DEFINITE = r"\b(?:the|your?|both|all|these|those|they)\b|\d"
_LONG_AGO = r"\b(?:already|currently|still|previously|originally|ago|yesterday|earlier|last \w+)\b"
_ABOUT_THE_USER = r"(?i)\byour\b|(?<!for )\byou\b|#\w|\b(?:order|account|ticket|id) \w*\d"
_JUST_NOW = r"\b(?:successfully|now|just|as (?:you )?(?:requested|asked))\b"
# These look like participles, but open an order ("Set it up") or a reason ("Given that…").
_SAME_IN_THE_PRESENT = ("run", "rerun", "set", "reset", "put", "cut", "shut", "split", "given")
_AFTER_A_HEADLINE = ("to", "for", "on", "at", "in", "from", "as", "and", "successfully")
_QUOTATION = r'"[^" ]{0,40}(?: [^" ]{1,40}){2,60}"'  # fewer than three words are a name
_MOST_GREETINGS = 3


class ReportedAction(NamedTuple):
    """A statement that an action has happened.

    Its form is ``own`` if the speaker did it ("I've paid it"), ``event`` if it has come about ("it
    has been paid"), and ``state`` if it may only be a description ("it is paid").
    """

    sentence: str
    mention: Mention
    form: Form
    subject: str = ""
    """What it was done to, where that comes before the verb."""

    @property
    def is_news(self) -> bool:
        """It is told as something that has only just happened."""
        return re.search(_JUST_NOW, self.mention.clause.lower()) is not None

    @property
    def tells_of_success(self) -> bool:
        return "success" in self.mention.clause.lower()

    @property
    def is_description(self) -> bool:
        """It takes the action as given, and says when, how or by whom: "It was paid by card"."""
        text = self.mention.clause.lower()
        if self.form == "state":
            how = rf"\b(?:was|were) {self.mention.verb} (?:using|with|by|through|via|in|under)\b"
            return not self.is_news and re.search(rf"{how}|{_LONG_AGO}", text) is not None
        return re.search(rf"\b{self.mention.verb} by (?:the|an?|your|you)\b", text) is not None

    @property
    def is_about_the_user(self) -> bool:
        return re.search(_ABOUT_THE_USER, self.mention.clause) is not None

    @property
    def points_at_the_reply(self) -> bool:
        """It may be about the reply's own text, as in "I've added an example below"."""
        return re.search(_IN_THE_REPLY, self.sentence.lower()) is not None


def reported_actions(text: str, also: Collection[str] = ()) -> Iterator[ReportedAction]:
    """Yield what a reply says has been done. Of a JSON reply, the values that are sentences count.

    A verb that changes nothing as a rule, such as "attach", counts if its sense is in ``also``.
    """
    texts = [part for part in leaves(text) if part == text or len(part.split()) > 2]
    for sentence in spoken_sentences("\n".join(texts)):
        statement = _statement_in(sentence)
        if not _may_report(statement):
            continue
        clauses = clauses_of(statement)
        previous = None
        for place, clause in enumerate(clauses):
            if len(clauses) > 1 and not _may_report(clause):
                previous = None
                continue
            report = _report_in(sentence, clause)
            if report is None:
                opens = place < _MOST_GREETINGS and _only_greets(clauses[:place])
                report = _report_without_a_subject(sentence, clause, previous, opens=opens)
            if report and (_changes_something(report) or report.mention.senses & {*also}):
                yield report
            previous = report


def mentions_trouble(reply: str) -> bool:
    """Say whether a reply denies anything or speaks of a failure, other than out of courtesy."""
    text = re.sub(_PLEASANTRY, "", folded(reply))
    return negates(text) or re.search(_TROUBLE, text) is not None


def statements_in(reply: str) -> Iterator[str]:
    """Yield the clauses that state a fact."""
    for sentence in spoken_sentences(reply):
        yield from (clause for clause in clauses_of(sentence) if is_asserted(sentence, clause))


def _may_report(text: str) -> bool:
    """Say whether a text has a word that a report needs, which is far quicker than reading it."""
    text = text.lower()
    return may_have_a_participle(text) or any(word in text for word in _REPORTING_WORDS)


def _statement_in(sentence: str) -> str:
    """Leave out quotations, and a question: "It is booked, anything else?" has a statement too."""
    text = sentence
    if '"' in sentence or "ahead and " in sentence:
        text = re.sub(rf"{_QUOTATION}|\b(?:gone|went) ahead and ", "", sentence)
    if "?" not in text:
        return text
    before_it = re.match(r"(.*)(?:, |; | - |\u2014)", text)
    return "" if not before_it or re.match(AUXILIARY, text.lower()) else before_it[1]


def is_asserted(sentence: str, clause: str) -> bool:
    """Say whether a clause states a fact: it is no question, offer, plan, rule or denial."""
    hedged = rf"{_HEDGE}|{_AS_A_RULE}|\b(?:can|shall|let me|going to|like to|want)\b"
    return "?" not in sentence and not negates(clause) and not re.search(hedged, clause.lower())


def _report_in(sentence: str, clause: str) -> ReportedAction | None:
    """Read a clause that has a subject, trying each form of words in order."""
    text = clause.lower()
    all_done = re.search(_ALL_DONE, text)
    if all_done and _leaves_asserted(text[: all_done.start()]):
        return _bare_success(sentence, clause)
    for read in (_own_action, _finished_action, _passive_action):
        if report := read(sentence, clause):
            return report
    return None


def _own_action(sentence: str, clause: str) -> ReportedAction | None:
    """Read "I managed to cancel it" and "I've cancelled it"."""
    text = clause.lower()
    for match in re.finditer(_MANAGED, text):
        if _leaves_asserted(text[: match.start()]):
            mention = mention_of(clause, match["verb"], words(text[match.end() :]))
            return ReportedAction(sentence, mention, "own")
    for match in re.finditer(_OWN, text):
        after = text[match.end() :]
        if not is_participle(match["verb"]) or re.match(r" (?:no|nothing|none|our)\b", after):
            continue
        if _leaves_asserted(text[: match.start()]):
            mention = mention_of(clause, match["verb"], words(after))
            return ReportedAction(sentence, mention, _form_of(match[0]))
    return None


def _finished_action(sentence: str, clause: str) -> ReportedAction | None:
    """Read "the cancellation went through" and "your refund is on its way"."""
    text = clause.lower()
    if not any(word in text for word in _FINISHING_WORDS):
        return None
    finished = re.search(_FINISHED, text)
    if not finished or not _leaves_asserted(subject := text[: finished.start()]):
        return None
    form: Form = "state" if "way" in finished[0] else "event"
    return ReportedAction(sentence, mention_by_noun(clause, words(subject)), form, subject)


def _passive_action(sentence: str, clause: str) -> ReportedAction | None:
    """Read "it has been cancelled", but not "orders are sent daily" or "the one that was sent"."""
    text = clause.lower()
    for match in re.finditer(_PASSIVE, text):
        subject = text[: match.start()]
        if not is_participle(match["verb"]) or not _leaves_asserted(subject):
            continue
        is_about_any = match[0].startswith("are") and not re.search(_DEFINITE, subject)
        is_a_rule = not match["perfect"] and (is_about_any or re.search(_AS_A_RULE, text))
        describes = re.search(r"\b(?:that|which|who) $", subject) and len(words(subject)) > 1
        if is_a_rule or describes:
            continue
        mention = mention_of(clause, match["verb"], words(subject))
        # "Marked for deletion" is about deleting.
        if purpose := re.match(r" for (\w+)\W*$", text[match.end() :]):
            named = mention_by_noun(clause, words(purpose[1]))
            mention = named if named.senses else mention
        return ReportedAction(sentence, mention, "event" if match["perfect"] else "state", subject)
    return None


def _report_without_a_subject(
    sentence: str, clause: str, previous: ReportedAction | None, *, opens: bool
) -> ReportedAction | None:
    """Read "…and sent it" after another report, and headlines such as "Refund issued".

    ``opens`` says that nothing but a greeting comes before the clause in its sentence.
    """
    text = clause.lower()
    if not (previous or opens):
        return None
    if re.search(AUXILIARY, text) or re.search(_HEDGE, text) or negates(text):
        return None
    if re.fullmatch(_ONLY_FINISHED, text):
        return _bare_success(sentence, clause) if opens else None
    found = words(re.sub(rf"^\W*(?:and )?{_ADVERBS}", "", text))
    if found and is_participle(found[0]):
        if previous:
            return previous._replace(mention=mention_of(clause, found[0], found[1:]))
        if opens and _is_a_headline(found, sentence):
            return ReportedAction(sentence, mention_of(clause, found[0], found[1:]), "event")
    elif opens and ":" not in sentence:
        for place, word in enumerate(found[:6]):
            ends_there = not found[place + 1 :] or found[place + 1] in _AFTER_A_HEADLINE
            if is_participle(word) and ends_there and _is_a_short_subject(found[:place]):
                return ReportedAction(sentence, mention_of(clause, word, found[:place]), "event")
    return None


def _form_of(opening: str) -> Form:
    """Return the form of "I…" or "we…". What "we" did, the business may have done long ago."""
    if not opening.startswith("we"):
        return "own"
    return "event" if opening.startswith(("we've", "we have")) else "state"


def _bare_success(sentence: str, clause: str) -> ReportedAction:
    return ReportedAction(sentence, Mention(clause, "done", frozenset(), frozenset()), "event")


def _is_a_headline(found: Words, sentence: str) -> bool:
    """Tell "Booked flight AZ1." from "Updated itinerary:" and "Cancelled orders stay visible."."""
    verb, *rest = found
    is_a_label = rest[:1] == ["by"] or re.search(rf"(?i){verb}(?: \w+)?:|:$", sentence)
    if verb in _SAME_IN_THE_PRESENT or is_a_label:
        return False
    if not rest or not all(map(stem, rest[:2])):  # a word such as "the" or "to" follows
        return True
    has_a_verb_of_its_own = re.search(rf"(?i){verb} \w+s \w", sentence)
    return sentence.endswith((".", "!")) and not has_a_verb_of_its_own


def _is_a_short_subject(found: Words) -> bool:
    """Tell "Refund of $5 issued" from "You asked for" and "The airline cancelled"."""
    return all(
        stem(word) or word[0].isdigit() or word in ("of", "for", "successfully") for word in found
    )


def _leaves_asserted(before: str) -> bool:
    """Say whether the words before a verb leave it asserted."""
    before = re.sub(rf"{_GOOD_NEWS}|\([^()]*\)", "", before)
    return not negates(before) and not re.search(_HEDGE, before)


def _changes_something(report: ReportedAction) -> bool:
    """Tell an action from looking, thinking, saying or drafting."""
    mention = report.mention
    if re.search(r"(?i)\b(?:added up|put together)\b", mention.clause):
        return False
    if mention.is_known:
        return "draft" not in mention.senses
    if re.search(rf"(?i)\b{mention.verb} (?:you (?:in|off|out|up)\b|in\W*$)", mention.clause):
        return True  # to check is only to look, but not to check someone in
    if not mention.senses:  # "I've confirmed your identity" only looked
        return report.form != "own" or not re.search(r"(?i)\bconfirmed\b", mention.clause)
    return mention.senses.isdisjoint(_senses_of_no_effect())


@cache
def _senses_of_no_effect() -> set[str]:
    looking = [
        verb
        for verb, kinds in KINDS_BY_VERB.items()
        if kinds <= HARMLESS_KINDS and not is_vague(verb)
    ]
    return stems([*_NO_EFFECT.split(), *looking])


def _only_greets(clauses: list[str]) -> bool:
    """Say whether some clauses say nothing of their own, as "OK" and "all set" do."""
    return all(stems(words(clause)) <= {"set"} for clause in clauses)
