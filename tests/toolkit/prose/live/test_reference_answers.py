import subprocess
import sys

import pytest
import sacrebleu
from hypothesis import given, strategies as st
from rouge_score.rouge_scorer import RougeScorer

import heeler
from heeler import Bleu, Rouge
from heeler._capture.keeping import kept
from helpers.traces import shown, trace

PIECES = ["the", "The", "cat", "sat", "don't", "3.5", "a_b", ",", ".", "-", "$", " ", " ", "\n"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
REFERENCES = st.lists(TEXTS.map("the cat {}".format), min_size=1, max_size=3)


def score(scorer, answer):
    return scorer.score(trace(answer=answer)).score


@given(TEXTS, REFERENCES)
def test_bleu_is_sacrebleus_on_ascii(answer, references):
    expected = sacrebleu.sentence_bleu(answer, references).score / 100
    assert score(Bleu(references), answer) == pytest.approx(expected)


@given(TEXTS, REFERENCES, st.sampled_from(["rouge1", "rouge2", "rougeL", "rougeLsum"]))
def test_rouge_is_rouge_scores_on_ascii(answer, references, variant):
    expected = RougeScorer([variant]).score_multi(references, answer)[variant].fmeasure
    assert score(Rouge(references, variant=variant), answer) == pytest.approx(expected)


@pytest.mark.parametrize("metric", [Bleu, Rouge])
@pytest.mark.parametrize(
    ("reference", "near", "far"),
    [
        ("航班明天早上八点从北京起飞", "航班明天早上九点从北京起飞", "我们不能退款"),
        ("明日の朝に東京を出発します", "明日の夜に東京を出発します", "返金不可"),
        ("เที่ยวบินออกพรุ่งนี้ตอนเช้า", "เที่ยวบินออกพรุ่งนี้ตอนเย็น", "ไม่คืนเงิน"),
        ("Рейс 12 вылетает завтра рано утром", "Рейс 12 вылетает завтра рано вечером", "Отмена 12"),
        ("उड़ान कल सुबह दिल्ली से है", "उड़ान कल सुबह दिल्ली से थी", "पैसे वापस नहीं"),
        ("تغادر الرحلة غدا في الصباح", "تغادر الرحلة غدا في المساء", "لا يوجد استرداد"),
        ("It costs just 5 €", "It costs just 5 £", "👍"),
        ("Das ist wirklich sehr schön", "Das ist wirklich sehr schün", "nein"),
    ],
)
def test_every_script_is_graded(metric, reference, near, far):
    scorer = metric(reference)
    assert score(scorer, far) < 0.4 < score(scorer, near) < score(scorer, reference) == 1


@pytest.mark.parametrize("metric", [Bleu, Rouge])
def test_the_threshold_decides_and_a_failure_shows_both_texts(metric):
    scorer = metric(["Sold out.", "Caf\u00e9 booked."], threshold=1)
    assert scorer.score(trace(answer="Cafe\u0301 booked.")).passed
    assert scorer.score(trace(answer="")).status == "fail"
    verdict = scorer.score(trace(answer="Not booked."))
    assert verdict.status == "fail"
    assert all(text in shown(verdict) for text in ("Not booked.", "Sold out.", "at least 1"))


def test_options():
    assert score(Rouge("to Rome", measure="recall"), "We fly to Rome") == 1
    assert score(Rouge("to Rome", measure="precision"), "We fly to Rome") == 0.5
    assert score(Bleu("to Rome"), "TO ROME") == 0
    assert score(Bleu("to Rome", case_sensitive=False), "TO ROME") == 1


@pytest.mark.parametrize(
    "build",
    [
        lambda: Bleu([]),
        lambda: Bleu(" "),
        lambda: Bleu("a", threshold=40),
        lambda: Bleu("a", threshold=0),
        lambda: Rouge("?!"),
        lambda: Rouge("Rome", variant="rouge2"),
        lambda: Rouge("Rome", variant="rouge9"),
    ],
)
def test_a_check_that_could_never_pass_or_never_fail_is_refused(build):
    with pytest.raises(heeler.HeelerError):
        build()


def test_nothing_is_downloaded_or_printed():
    code = """
import sys, heeler
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit(1))
run = heeler.AgentTrace("?", "One. Two.\\nThree.")
assert heeler.Bleu(run.output).score(run)
assert heeler.Rouge(run.output, variant="rougeLsum").score(run)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_an_answer_with_a_masked_value_gets_no_score():
    run = trace(answer="Paid with sk-" + "proj-a1B2c3D4e5F6g7H8i9J0k1L2")
    check = heeler.Rouge(run.output, threshold=0.9)
    [masked] = kept([run], "redacted")
    assert (check.score(run).status, check.score(masked).status) == ("pass", "inconclusive")
