"""What counts as a change to a request, and what does not."""

import uuid
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from heeler_toolkit._cassettes.fresh_ids import watch_uuids
from heeler_toolkit._cassettes.matching import Comparer
from heeler_toolkit._cassettes.volatile import Clock, both_current

THEN = datetime(2026, 1, 5, 9, 7, 3, 250000, timezone(timedelta(hours=1)))
NOW = datetime(2026, 7, 24, 23, 52, 41, 500000, timezone(timedelta()))
ORDER = "3f2b8c1e-5d4a-4e6f-9a7b-0c1d2e3f4a5b"
KEY = "sk-proj-" + "Zq7Lm2Xw" * 6


class StoppedClock(Clock):
    def until_now(self):
        return self


def clock(moment, age=0):
    started = moment.replace(microsecond=0)
    return StoppedClock(started - timedelta(seconds=age), started, started + timedelta(seconds=2))


def matches(recorded, live, now=NOW, **options):
    watch_uuids()
    return not Comparer(clock(THEN), clock(now), **options).compare(recorded, live).differences


FORMS = [
    "%Y-%m-%d", "%Y-%m-%dT%H:%M:%S.%f%z", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y",
    "%m/%d/%y", "%d.%m.%Y %H:%M", "%A, %B %d, %Y", "%B %-d, %Y at %I:%M %p", "%-d %b %Y", "%c",
    "%a, %d %b %Y %H:%M:%S GMT", "%H:%M", "%I:%M %p", "%H:%M:%S", "%Y-%m-%d (%A)", "%B %Y",
    "%A %-d %B %Y, %H:%M", "%H:%M on %A", "%A", "%Y-%m-%d %H:%M %Z", "%Y%m%d", "%Y%m%d_%H%M%S",
    "%Y%m%dT%H%M%SZ", "report_%Y-%m-%d_%H-%M-%S.md", "%Y年%m月%d日", "%Y-%m", "%A, %d. %B %Y", "%B",
    "%Y-%b-%d", "%H:%M (%Z)", "%A %-m/%-d", "%B, %Y", "%Y-%m-%d. Day of the week: %A",
    "late. Today is %Y-%m-%d, which is a %A", "<weekday>%A</weekday>", "late. Today (%A)",
]  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York", "Asia/Kolkata"])
def test_the_current_time_does_not_count_in_any_form_or_zone(form, zone):
    def prompt(moment):
        moment = moment.astimezone(ZoneInfo(zone)) if zone else moment
        return f"It is {moment.strftime(form)}. Be brief."

    assert matches(prompt(THEN), prompt(NOW))
    assert not matches(prompt(THEN), prompt(NOW).replace("brief", "kind"))


@pytest.mark.parametrize(
    "write",
    [
        lambda moment: repr({"now": moment.replace(tzinfo=None), "date": moment.date()}),
        lambda moment: f"{moment:%A, %B %d}".lower(),
        lambda moment: f"{moment:%d %b %Y}".upper(),
        lambda moment: f"{moment:%I:%M} {'a.m.' if moment.hour < 12 else 'p.m.'}",
        lambda moment: {"day_of_week": f"{moment:%A}"},
        lambda moment: f"at {int(moment.timestamp() * 1e9)}",
    ],
)
def test_the_current_time_does_not_count_as_code_writes_it(write):
    assert matches(write(THEN), write(NOW))


@pytest.mark.parametrize("write", [int, float, lambda t: int(t * 1000), lambda t: f"at {t}."])
def test_seconds_since_1970_do_not_count(write):
    assert matches(write(THEN.timestamp()), write(NOW.timestamp()))
    assert not matches(write(THEN.timestamp()), write(NOW.timestamp() + 3 * 86400))


@pytest.mark.parametrize(
    ("recorded", "live"),
    [
        ("Valid until 2026-03-01.", "Valid until 2026-04-01."),
        ("Valid until 2026-03-01.", "Valid until 2026-07-24."),
        ("Valid until 2026-01-05.", "Valid until 2026-07-07."),
        ("Due 2026-03-01T10:00:00Z", "Due 2026-03-01T10:00:01Z"),
        ("We open at 09:00.", "We open at 09:30."),
        ("We close on Monday.", "We close on Friday."),
        ("We close in January.", "We close in July."),
        ("Deliver on 2026-01-05", "Deliver on 2026-07-25"),
        ("Due 2026-01-05", "Due 2026-24-07"),
        ("Today is 2026-01-05", "Today is Friday"),
        ("Today is Monday 2026-01-05", "Today is 2026-07-24"),
        ("Order 20260105", "Order 20260106"),
        ({"closed": "Monday"}, {"closed": "Friday"}),
        ("Refunds take 30 days.", "Refunds take 31 days."),
        ("Order 12345678", "Order 12345679"),
        ("Commit 0a1b2c3d4e", "Commit 0a1b2c3d4f"),
        (f"Order {ORDER}", f"Order {ORDER.replace('3f', '4f')}"),
        ("Be brief.", "Be brief. "),
        ({"temperature": 0}, {"temperature": 0.7}),
        ({"strict": True}, {"strict": 1}),
        ([True], [1]),
        ({"stop": None}, {}),
        ([1, 2], [2, 1]),
        ([1], [1, 2]),
        ('{"order": 1}', '{"order": "1"}'),
    ],
)
def test_any_other_change_counts(recorded, live):
    assert not matches(recorded, live)


def test_on_the_day_of_recording_another_day_or_hour_is_a_change():
    soon = THEN + timedelta(seconds=20)
    assert not matches("Deliver on 2026-01-05", "Deliver on 2026-01-06", soon)
    assert not matches("Meet at 2026-01-05 09:07", "Meet at 2026-01-05 10:07", soon)


def test_a_fixed_date_that_was_once_today_still_matches_itself():
    assert matches("Due 2026-01-05. It is 09:07.", "Due 2026-01-05. It is 23:52.")


def test_a_time_that_was_read_at_import_is_current():
    early = f"{NOW - timedelta(minutes=10):%H:%M:%S}"
    assert both_current("09:07:03", early, clock(THEN), clock(NOW, age=700))
    assert not both_current("09:07:03", early, clock(THEN), clock(NOW))


@pytest.mark.parametrize(
    "write", [str, lambda u: u.hex, lambda u: f"req_{u.hex[:8]}", lambda u: u.hex[:12].upper()]
)
def test_a_fresh_uuid_does_not_count(write):
    watch_uuids()
    assert matches(f"Ticket {write(uuid.UUID(ORDER))}.", f"Ticket {write(uuid.uuid4())}.")


def test_a_uuid_that_was_parsed_or_hashed_is_not_fresh():
    watch_uuids()
    parsed = uuid.UUID("11111111-2222-4333-8444-555555555555", version=4)
    assert not matches(ORDER, str(parsed))
    assert not matches(ORDER, str(uuid.uuid5(uuid.NAMESPACE_DNS, "example.com")))


def test_fresh_uuids_must_stand_for_the_recorded_ones_one_to_one():
    watch_uuids()
    other = ORDER.replace("3f", "4f")
    first = str(uuid.uuid4())
    second = str(uuid.uuid4())
    assert matches([ORDER, other, ORDER], [first, second, first])
    assert not matches([ORDER, ORDER], [first, second])
    assert not matches([ORDER, other], [first, first])
    assert not matches(ORDER, first, recorded_text=first)


@pytest.mark.parametrize(
    ("recorded", "live"),
    [
        ('{"a": 1, "b": [2.0]}', '{"b":[2],"a":1}'),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ("<Db object at 0x7f01ab>", "<Db object at 0x7fee10>"),
    ],
)
def test_only_the_content_counts(recorded, live):
    assert matches(recorded, live)


def test_ignore_takes_patterns_for_text_and_for_whole_keys():
    ignore = [r"T-\d+", "seed"]
    assert matches({"text": "See T-1.", "seed": 1}, {"text": "See T-22."}, ignore=ignore)
    assert not matches({"text": "See T-1."}, {"text": "Close T-22."}, ignore=ignore)
    assert not matches({"seeds": 1}, {"seeds": 2}, ignore=ignore)


@pytest.mark.parametrize(
    ("recorded", "live", "is_match"),
    [
        ("Use [redacted-api-key-1] now", f"Use {KEY} now", True),
        ("Use [redacted-api-key-1] now", "Use dummy now", True),
        ("Use [redacted-api-key-1] now", f"Use {KEY} never, not now", False),
        ("Use [redacted-api-key-1]", f"Use {KEY} never", False),
        ("Use [redacted-api-key-1]", "Use ", False),
        ("Card [redacted-card-1].", "Card 4111 1111 1111 1111.", True),
        ("[redacted-secret-1]", "correct horse battery", True),
        ("[redacted-code-1]", 1234, True),
        ("[redacted-card-1]", "[redacted-card-2]", False),
        (["[redacted-secret-1]", "[redacted-secret-1]"], ["one", "another"], False),
    ],
)
def test_a_mark_stands_for_one_secret_and_no_more(recorded, live, is_match):
    assert matches(recorded, live) is is_match


def shown(recorded, live):
    comparer = Comparer(clock(THEN), clock(NOW))
    return comparer.shown(comparer.compare(recorded, live).differences[0])


def test_a_diff_goes_to_the_change_and_past_the_time():
    filler = "word " * 100
    text = shown(f"It is 09:07. {filler}30 days {filler}", f"It is 23:52. {filler}60 days {filler}")
    removed, added = text.splitlines()
    assert "30 days" in removed
    assert "60 days" in added
    assert len(removed) < 120


def test_a_diff_goes_to_the_change_when_the_time_comes_long_after_it():
    filler = "word " * 100
    text = shown(f"30 days {filler}It is 09:07.", f"60 days {filler}It is 23:52.")
    assert len(text) < 200


def test_a_diff_names_what_was_added_and_obeys_no_control_character():
    text = shown({"tools": []}, {"tools": [{"name": "wipe\x1b[2J"}], "x\x1b": 1})
    assert text.splitlines()[:2] == ["  at tools[0]:", "  - (nothing)"]
    assert "wipe" in text
    assert "\x1b" not in text


def test_a_uuid_that_a_subclass_generates_is_fresh():
    class Own(uuid.UUID):
        pass

    watch_uuids()
    assert matches(ORDER, str(Own(int=0x1F2052D2_4835_6EBC_8000_135C6E3EFD5E)))


def test_a_diff_masks_a_key_that_only_the_environment_shows_to_be_one(monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "f8a7d6s5a4hh3j2k1")
    assert shown("Be brief.", "Use f8a7d6s5a4hh3j2k1.").endswith("+ Use [masked].")


@pytest.mark.parametrize("index", [0, 1, 2])
def test_a_diff_shows_a_removed_or_added_tool_as_that(index):
    tools = [{"name": name} for name in ("search", "ask", "refund")]
    fewer = tools[:index] + tools[index + 1 :]
    item = f'{{"name":"{tools[index]["name"]}"}}'
    assert shown(tools, fewer).splitlines()[1:] == [f"  - {item}", "  + (nothing)"]
    assert shown(fewer, tools).splitlines()[1:] == ["  - (nothing)", f"  + {item}"]
