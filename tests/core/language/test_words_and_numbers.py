# ruff: noqa: RUF001

import pytest

from heeler._language.numbers import quantities, with_digits
from heeler._language.words import negates, sense_words, stem
from heeler_toolkit._prose.grounding.competing_figures import _limit_of
from heeler_toolkit._prose.grounding.vocabulary import script_of
from heeler_toolkit._prose.sentences import split_sentences


def test_sentences_keep_their_citations_and_abbreviations():
    text = "Dr. Lee paid $4.20 in the U.S. today. [1] Was it fair?\n1. Yes [2].\n- 很好。再见。"
    assert split_sentences(text) == [
        "Dr. Lee paid $4.20 in the U.S. today. [1]",
        "Was it fair?",
        "Yes [2].",
        "很好。",
        "再见。",
    ]


@pytest.mark.parametrize(
    "sentences",
    [
        ["यह खुला है।", "वह बंद है।"],
        ["هل هو مفتوح؟", "نعم."],
        ["好！", "再见？"],
        ["ยืมได้ 30 วัน", "ห้องสมุดเปิดทุกวัน"],
    ],
)
def test_other_scripts_end_sentences_in_their_own_way(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


@pytest.mark.parametrize(
    ("text", "is_negated"),
    [
        ("No problem, it is saved.", False),
        ("Don't worry, it is saved.", False),
        ("No trouble at all.", False),
        ("There is no problem with it.", True),
        ("Don't save it.", True),
    ],
)
def test_what_negates(text, is_negated):
    assert negates(text) is is_negated
    assert bool({"no", "not"} & set(sense_words(text))) is is_negated


@pytest.mark.parametrize(
    ("denial", "affirmation"),
    [("не работает", "работает"), ("ไม่เปิด", "เปิด"), ("주차 불가", "주차 가능"), ("無効", "無料")],
)
def test_negation_in_other_scripts(denial, affirmation):
    assert "not" in sense_words(denial)
    assert "not" not in sense_words(affirmation)


def test_a_temperature_may_end_a_sentence():
    assert split_sentences("It is 3°C. Stay warm.") == ["It is 3°C.", "Stay warm."]


def test_an_arabic_word_has_one_stem_with_or_without_its_article():
    assert stem("المكتبة") == stem("والمكتبة") == stem("مكتبة") != stem("مسبح")


def test_the_scripts_of_japanese_count_as_one():
    assert list(map(script_of, ["café", "дом", "プール", "図書"])) == [
        "LATIN",
        "CYRILLIC",
        "CJK",
        "CJK",
    ]


@pytest.mark.parametrize(
    ("text", "noun", "limit"),
    [
        ("within 5 business days", "days", "most"),
        ("over 20 vacation days", "days", "least"),
        ("2 for days", "for", None),
        ("3 tickets days before", "tickets", None),
        ("30 дней", "дней", None),
        ("twice a day", "times", None),
    ],
)
def test_what_a_number_counts_and_whether_it_is_a_bound(text, noun, limit):
    [number] = quantities(with_digits(text))
    assert (number.noun, _limit_of(number)) == (noun, limit)
