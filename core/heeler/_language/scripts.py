"""What Heeler knows of scripts other than Latin: enough to compare two texts in the same one.

There is no dictionary here. A word is known by its opening letters, and text without spaces by
pairs of characters. Only negations, courtesies and the commonest small words are listed.
"""

# ruff: noqa: RUF001

import re
from itertools import pairwise

from heeler._language.text import beyond_ascii

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese, and Korean, which joins endings to its words."""

_NEGATIONS = """
не нет нельзя невозможно без ні немає δεν μην όχι χωρίσ لا ليس ليست لن لم غير بدون नहीं बिना
"""
NEGATIONS = frozenset(_NEGATIONS.split())
FUNCTION_WORDS = """
а без будет будут бы был была были было в вам вас ваш ваша ваше ваши во все вы да для до его ее если
есть еще ещё же за и из или их к как ко ли может можете можно мы на над наш наша наши но о об он она
они от по под при с со так также то только у уже что чтобы это этот я
αλλά αν από για είναι έχει έχετε ένα ένασ επίσησ η ή θα και μασ με μια μπορεί μπορείτε να ναι ο οι
ότι που σασ σε στα στη στην στισ στο στον τα τη την τησ τισ το τον του τουσ των
أن أو أيضا إلى إن التي الذي على عن في قد كان كل كما لك ما مع من نعم هذا هذه هناك هو هي يتم يمكن
يمكنك
आप आपका आपकी आपके आपको इस एक और कर का कि की के को गई गया जा जाता जाती जी तक तो था थी ने पर भी में
यह या लिए वह सकता सकती सकते से हम हाँ ही है हैं हो होता होती
"""
_GREEK_TO_KOREAN = "[\u0370-\u1fff\u3040-\ud7af]"
# Negations, and words that only join others, in Chinese, Japanese, Thai and Korean.
_NEGATING = (
    "不(?![过過错錯同少仅])|没有?|沒有?|[无無](?!料|论|論|线|線)法?|未(?![来來])|ません|ない"
    "|ไม่|ห้าม|않[가-힣]*|없[가-힣]*|불가[가-힣]*|(?<![가-힣])[안못] "
)
_PARTICLES = (
    "[\u3040-\u309f的了是在和您你我吗呢吧为也都还還就很最每这這该們们]|可以"
    "|ครับ|ค่ะ|คะ|ที่|และ|ของ|ได้|จะ|เป็น|คือ|มี|การ|สามารถ|คุณ|แล้ว"
    "|(?:[가-힣]니다|[가-힣]?세요|[아어해에예]요|에서|으로|까지|부터|[은는이가을를에의도와과로])(?![가-힣])"
    "|(?<![가-힣])[수있]\\b"
)
# A Thai consonant and the vowels and tone around it say about as much as one Chinese character.
_CHARACTER = "[\u0e40-\u0e44]?.[\u0e30-\u0e3a\u0e47-\u0e4e]*"
_ARABIC_PREFIX = r"^(?:[وف]?(?:[بك]?ال|لل)|[وب](?=\w{4}))(?=\w\w)"
_ARABIC_VOWELS = "[\u064b-\u0652\u0640]"


def has_another_script(text: str) -> bool:
    """Say whether a text may have letters that are not Latin. Symbols such as € do not count."""
    return not text.isascii() and re.search(_GREEK_TO_KOREAN, beyond_ascii(text)) is not None


def is_unspaced(word: str) -> bool:
    return not word.isascii() and re.match(f"[{UNSPACED}]", word) is not None


def without_particles(text: str) -> str:
    """Write "not" for each negation in unspaced text, and a space for what only joins words."""
    return re.sub(_PARTICLES, " ", re.sub(_NEGATING, " not ", text))


def character_pairs(stretch: str) -> list[str]:
    """Return the overlapping pairs of characters in unspaced text, or its only character."""
    return list(map("".join, pairwise(re.findall(_CHARACTER, stretch)))) or [stretch]


def without_prefix(word: str) -> str:
    """Arabic writes "the", "and" and "with" as part of the next word, and may leave out vowels."""
    return re.sub(_ARABIC_PREFIX, "", re.sub(_ARABIC_VOWELS, "", word)) or word
