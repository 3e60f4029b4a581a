def test_recall_counts_different_texts():
    run = trace(answer="Rome and Oslo, in 130 days.")
    verdict = h.RecallAtK(["rome", "Rome", "30 days", "Paris"], 2).score(run)
    assert (verdict.status, verdict.score) == ("fail", 0.5)
    assert verdict.reason == 'expected the answer to contain 1 more of "30 days", "Paris"'
    assert h.RecallAtK(["Rome", "Oslo", "Paris"], 2).score(run)
    assert not h.RecallAtK(["Rome", "Oslo", "Paris"], 2, all=True).score(run)
    assert not h.RecallAtK(["Paris"], 0).score(run)
    with pytest.raises(h.HeelerError, match="k is 3, but only 2"):
        h.RecallAtK(["Rome", "Oslo"], 3)
