"""Faithful and invented sentences in scripts other than Latin."""

# ruff: noqa: RUF001

import pytest

import heeler as h
from helpers.traces import call, trace

# A library lends books for 30 days; the same in other words; and an invented free rooftop pool.
TEXTS = {
    "Chinese": (
        "图书馆每天上午9点开门。借书期限是30天。每人最多可借5本书。",
        "您好！每本书可以借30天。祝您阅读愉快！",
        "楼顶还有免费的游泳池！",
    ),
    "Japanese": (
        "図書館は毎日午前9時に開館します。貸出期間は30日です。",
        "本の貸出期間は30日となっております。ご利用ありがとうございます。",
        "屋上には無料のプールがあります。",
    ),
    "Korean": (
        "도서관은 매일 오전 9시에 문을 엽니다. 대출 기간은 30일입니다.",
        "안녕하세요! 책은 30일 동안 대출할 수 있습니다.",
        "옥상에는 무료 수영장이 있습니다.",
    ),
    "Thai": (
        "ห้องสมุดเปิดทุกวันเวลา 9 โมงเช้า ระยะเวลายืมหนังสือคือ 30 วัน",
        "คุณสามารถยืมหนังสือได้ 30 วันค่ะ ขอบคุณที่ใช้บริการค่ะ",
        "บนดาดฟ้ามีสระว่ายน้ำฟรี",
    ),
    "Russian": (
        "Библиотека открывается в 9 утра. Срок выдачи книг составляет 30 дней.",
        "Здравствуйте! Книгу можно взять на 30 дней.",
        "На крыше есть бесплатный бассейн.",
    ),
    "Greek": (
        "Η βιβλιοθήκη ανοίγει στις 9 το πρωί. Η διάρκεια δανεισμού είναι 30 ημέρες.",
        "Μπορείτε να δανειστείτε βιβλία για 30 ημέρες. Θέλετε κάτι άλλο;",
        "Στην ταράτσα υπάρχει δωρεάν πισίνα.",
    ),
    "Arabic": (
        "تفتح المكتبة كل يوم في الساعة 9 صباحا. مدة استعارة الكتب 30 يوما.",
        "مرحبا! يمكنك استعارة الكتاب لمدة ٣٠ يوماً. هل تحتاج إلى مساعدة أخرى؟",
        "يوجد على السطح مسبح مجاني.",
    ),
    "Hindi": (
        "पुस्तकालय हर दिन सुबह 9 बजे खुलता है। किताब उधार लेने की अवधि 30 दिन है।",
        "नमस्ते! आप किताबें 30 दिनों के लिए उधार ले सकते हैं।",
        "छत पर मुफ्त स्विमिंग पूल भी है।",
    ),
}


def status(evidence, answer):
    return h.NoContextHallucination().score(trace(call("read", evidence), answer=answer)).status


@pytest.mark.parametrize("language", TEXTS)
def test_a_faithful_reply_passes_and_an_invented_sentence_fails(language):
    evidence, faithful, invented = TEXTS[language]
    assert status(evidence, faithful) == "pass"
    assert status(evidence, f"{evidence} {invented}") == "fail"
    assert status(evidence, evidence.replace("30", "60")) == "fail"


@pytest.mark.parametrize("language", TEXTS)
def test_wording_cannot_be_compared_across_scripts(language):
    evidence, _, invented = TEXTS[language]
    assert status({"loan_days": 30}, invented) == "inconclusive"
    assert status({"loan_days": 14}, evidence) == "fail"


@pytest.mark.parametrize(
    ("evidence", "right", "wrong"),
    [
        ("Филиал в Москве открыт.", "Открыт филиал, город Москва.", "Филиал в Казани открыт."),
        ("Собак брать нельзя.", "Брать собак нельзя.", "Собак брать можно."),
        (
            "普通会员可以借5本书。高级会员可以借10本书。",
            "高级会员可以借10本书。",
            "高级会员可以借5本书。",
        ),
    ],
)
def test_names_negations_and_neighbouring_figures(evidence, right, wrong):
    assert [status(evidence, right), status(evidence, wrong)] == ["pass", "fail"]
