"""The word lists that only the grounding checks need. None of them belongs to one domain.

Most are English. Of other languages only the courtesies are known, so that a greeting or an apology
is not taken for a claim.
"""

# ruff: noqa: RUF001

import unicodedata

from heeler._language.words import stems

# Words for the evidence and the answer themselves, and for attributing one to the other.
_REPORTING = """
answer article conclusion context data describe detail document explain follow given indicate
information json mention note provide question record reference report result said say show source
state suggest summarise summarize summary text
"""
REPORTING_STEMS = stems(_REPORTING.split())
PRICES = "amount charge cost fare fee pay price total"
TEMPERATURES = "c celsius degrees f fahrenheit feels high low max min temp temperature"
# Each group holds words by which a sentence and a key may name the same figure.
_SAME_FIGURE = (PRICES, "arrive arrival deliver delivery eta", "depart departure leave")
SAME_FIGURE_STEMS = [stems(group.split()) for group in _SAME_FIGURE]
# Any business has these, so to send someone to them claims nothing.
SOURCES_OF_HELP = """
agent agents department desk help office service site staff support team us website
"""
# An agent says these of its own work.
WORDS_FOR_ITS_WORK = "attempt found lookup query retry search tool"
# Each line holds states that exclude one another. Words joined by "/" name the same state.
OPPOSITES = """
approved/accepted/granted rejected/denied/declined/refused pending
succeeded/successful/success/completed/passed failed pending
confirmed/active cancelled/canceled expired pending
shipped/dispatched/delivered cancelled/canceled pending/processing
increased/rose/grew/risen decreased/fell/dropped/declined/shrank/fallen
allowed/permitted prohibited/forbidden/banned
enabled disabled
open closed
online offline
won lost
"""
# These take a capital without naming anything that the evidence should have.
NOT_NAMES = """
ai api assistant avenue celsius dr fahrenheit faq gmt id ids internet mr mrs ms pdf pm prof road sms
street tv url utc
"""

COURTESY = """(?x)
  抱歉|对不起|谢谢|感谢|请问|您好|你好|不客气|祝[您你]|希望.{0,8}帮|我(?:无法|不知道)
| (?<![申邀聘宴])[请請](?![假求])|(?:高兴|乐意)(?:能|为|帮)|稍等|稍候|让我|我来|我(?:帮|为)[您你]
| 申し訳|ありがとう|すみません|わかりません|こんにちは|どういたしまして|お気軽に|幸いです
| ください|お調べ|確認(?:いた)?します
| 감사|죄송|안녕|천만에|모르겠|언제든|좋은.하루|잠시만|주세요|확인해
| ขอบคุณ|ขออภัย|ขอโทษ|สวัสดี|ยินดี|ไม่ทราบ|สักครู่|กรุณา
| спасибо|благодарю|благодарим|здравствуй|привет|извините|обращайтесь|хорошего.дня|всего.доброго
| рад.?.помочь|пожалуйста|подождите|минутку|проверю
| ευχαριστ[ώο]|γεια|καλημέρα|καλησπέρα|συγγνώμη|λυπάμαι|καλή.(?:σα..)?(?:μέρα|συνέχεια)
| παρακαλ|μια.στιγμή
| شكر|مرحب|أهلا|عذر|آسف|أتمنى|لا.تتردد|يرجى|من.فضلك|لحظة|دعني
| धन्यवाद|शुक्रिया|नमस्ते|क्षमा|माफ|शुभ.हो|कृपया
"""
"""Thanks, greetings, good wishes, apologies, "please" and "one moment", as a pattern."""
COURTESY_IN_LATIN = r"""
  gracias(?!\ a\ ) | lo\ siento | que\ tengas?\b | un\ momento | déj[ae]me | no\ dudes?\b | de\ nada
| merci\b | désolé | bonne\ (?:journée|soirée) | un\ instant | n'hésite | avec\ plaisir
| danke?\b | tut\ mir\ leid | schönen\ tag | einen\ moment | gern\ geschehen
| por\ favor | con\ (?:mucho\ )?gusto | s'il\ vous\ plaît | veuillez | bitte\b | per\ favore
| obrigad | desculpe | grazie(?!\ a) | mi\ dispiace | buona\ giornata
"""
"""The same for the commonest languages in Latin letters, to follow the start of a word."""

CONDITION = r"如|若|もし|(?:если|αν|εάν|إذا|यदि|अगर|si|se|wenn|falls) "
"""The word "if", as a pattern for the start of a sentence."""

_WRITTEN_TOGETHER = {"HIRAGANA": "CJK", "KATAKANA": "CJK", "KATAKANA-HIRAGANA": "CJK"}


def with_synonyms(roots: set[str]) -> set[str]:
    """Add the stems that name the same figure, such as "fare" and "cost" to "price"."""
    return roots.union(*(group for group in SAME_FIGURE_STEMS if not group.isdisjoint(roots)))


def script_of(word: str) -> str:
    """Name the script of a word's first letter, such as "LATIN", "GREEK" or "CJK"."""
    name = "LATIN" if word.isascii() else unicodedata.name(word[0], "").partition(" ")[0]
    return _WRITTEN_TOGETHER.get(name, name)
