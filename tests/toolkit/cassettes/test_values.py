"""Results and errors come back with their types, or recording says that they cannot."""

import json
import subprocess
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
import pytest

import heeler
from heeler.plugin import ToolUse
from heeler_toolkit._cassettes import errors, signatures, values
from helpers.stand_ins import marked


class Status(Enum):
    PAID = "paid"


class Point(NamedTuple):
    x: int
    y: int


class Line(msgspec.Struct):
    item: str


@dataclass(frozen=True, slots=True)
class Order:
    total: Decimal
    status: Status
    lines: list[Line] = field(default_factory=list)


class DeclinedError(ValueError):
    def __init__(self, *, code, connection=None):
        super().__init__(f"declined with {code}")
        self.code = code
        self.connection = connection


def again(value):
    return values.decode(json.loads(json.dumps(values.encode(value))))


def error_again(error, on_lost=None):
    stored = msgspec.json.encode(errors.encode_error(error))
    return errors.decode_error(msgspec.json.decode(stored, type=errors.RecordedError), on_lost)


@pytest.mark.parametrize(
    "value",
    [
        None, "", 1.5, float("inf"), 10**30, (1, [2, (3,)]), {1}, frozenset("a"), deque([1]),
        {1: "a", (2, 3): None}, {"$type": "os:system"}, OrderedDict(a=1), Counter("aab"), b"\xff",
        datetime(2026, 1, 5, 9, 7, tzinfo=UTC), date(2026, 1, 5), timedelta(hours=1.5), Path("a/b"),
        Decimal("59.90"), UUID(int=7), Status.PAID, Point(1, 2), SimpleNamespace(a=(1,)),
        Order(Decimal(59), Status.PAID, [Line("kettle")]), defaultdict(list, a=[1]),
        datetime(2026, 1, 5, 9, tzinfo=ZoneInfo("Europe/Paris")),
    ],
    ids=repr,
)  # fmt: skip
def test_a_value_comes_back_as_it_was(value):
    assert repr(again(value)) == repr(value)
    assert type(again(value)) is type(value)


def test_a_pydantic_model_keeps_its_fields_and_is_not_validated_again():
    pydantic = pytest.importorskip("pydantic")

    class Price(pydantic.BaseModel, extra="allow"):
        cents: int
        link: pydantic.HttpUrl
        note: str = "none"
        _seen: bool = False

        @pydantic.field_validator("cents")
        @classmethod
        def in_cents(cls, value):
            return value * 100

    price = Price(cents=5, link="https://example.com/a", colour="red")
    price._seen = True
    assert again(price) == price
    assert again(price).model_dump(exclude_unset=True) == price.model_dump(exclude_unset=True)


def test_a_dataclass_is_rebuilt_without_running_its_code():
    made = []

    @dataclass
    class Receipt:
        number: int

        def __post_init__(self):
            made.append(self.number)
            self.label = f"no. {self.number}"

    assert again(Receipt(7)).label == "no. 7"
    assert made == [7]


def test_an_instance_of_a_plain_class_is_rebuilt_without_running_its_code():
    ran = []

    class Numbered:
        __slots__ = ("number",)

    class Ticket(Numbered):
        def __init__(self, number):
            ran.append("made")
            self.number = number
            self.lines = [Line("kettle")]

        title = property(lambda self: f"no. {self.number}", lambda self, _: ran.append("set"))

    stored = values.encode(Ticket(7))
    stored["value"]["title"] = "planted"
    ticket = values.decode(stored)
    assert (type(ticket), ticket.title, ticket.lines) == (Ticket, "no. 7", [Line("kettle")])
    assert ran == ["made"]


def test_a_class_that_is_built_on_a_librarys_is_not_taken_for_plain():
    class Decoder(json.JSONDecoder):
        pass

    with pytest.raises(values.UnstorableError, match="Decoder does not hold plain data"):
        values.decode({"$type": values.name_of(Decoder), "value": {}})


def test_numpys_numbers_and_arrays_keep_their_types():
    numpy = pytest.importorskip("numpy")
    scores = [numpy.float32(0.1), numpy.int64(2), numpy.bool_(True), numpy.array([[1.5, 2]])]
    assert repr(again(scores)) == repr(scores)


def circular():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize("value", [object(), iter([]), print, [lambda: 1], circular()], ids=type)
def test_what_is_not_data_cannot_be_stored(value):
    with pytest.raises(values.UnstorableError):
        values.encode(value)


@pytest.mark.parametrize(
    "name", ["os:system", "subprocess:Popen", "eval", "type", "tempfile:_TemporaryFileCloser"]
)
def test_a_cassette_can_name_nothing_that_acts(name, tmp_path):
    assert subprocess.Popen
    with pytest.raises(values.UnstorableError):
        values.decode({"$type": name, "value": ["touch", str(tmp_path / "x")]})
    assert not (tmp_path / "x").exists()


def test_a_cassette_imports_nothing(write):
    write("planted.py", "class Order: ...")
    sys.path.insert(0, ".")
    with pytest.raises(values.UnstorableError, match="not imported"):
        values.decode({"$type": "planted:Order", "value": {}})
    assert "planted" not in sys.modules


def test_a_class_whose_fields_have_changed_is_not_half_built():
    stored = values.encode(Point(1, 2))
    del stored["value"]["y"]
    with pytest.raises(values.UnstorableError, match="fields of Point have changed: y"):
        values.decode(stored)


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("down"), RuntimeError(), KeyError("id"), TimeoutError("slow"),
        FileNotFoundError(2, "No such file", "a.txt"), DeclinedError(code=51),
        json.JSONDecodeError("Expecting value", "x", 0), subprocess.CalledProcessError(1, ["ls"]),
        ExceptionGroup("tasks", [KeyError("id"), DeclinedError(code=51)]),
    ],
    ids=repr,
)  # fmt: skip
def test_an_error_comes_back_as_it_was(error):
    rebuilt = error_again(error)
    assert type(rebuilt) is type(error)
    assert (str(rebuilt), repr(rebuilt), vars(rebuilt)) == (str(error), repr(error), vars(error))


def test_an_error_whose_class_is_not_imported_can_be_caught_by_its_base():
    recorded = errors.RecordedError("stripe:CardError", "declined", bases=["ValueError"])
    error = errors.decode_error(recorded)
    assert isinstance(error, ValueError)
    assert repr(error) == "CardError('declined')"


def test_an_http_error_keeps_the_status_and_body_of_its_response():
    error = OSError("Not found")
    error.response = SimpleNamespace(status_code=404, text='{"id": 7}', headers={"a": "private"})
    assert b"private" not in msgspec.json.encode(errors.encode_error(error))
    response = error_again(error, on_lost=sys.exit).response
    assert (response.status_code, response.json()) == (404, {"id": 7})
    with pytest.raises(SystemExit, match=r"response\.headers"):
        assert response.headers


def test_reading_what_an_error_has_lost_is_a_miss(tmp_path):
    charge = marked("charge", DeclinedError(code=51, connection=object()), [])

    def run(attribute):
        try:
            charge()
        except DeclinedError as error:
            return getattr(error, attribute, None)

    with heeler.cassette(tmp_path / "a.json", "record"):
        run("code")
    with heeler.cassette(tmp_path / "a.json"):
        assert run("code") == 51
    with (
        pytest.raises(heeler.HeelerError, match="'connection'"),
        heeler.cassette(tmp_path / "a.json"),
    ):
        run("connection")


@pytest.mark.parametrize(
    ("annotation", "plain", "expected"),
    [
        (str, {"success": False}, '{"success":false}'),
        (str, '{"a": 1}', '{"a": 1}'),
        (dict, '{"a": 1}', {"a": 1}),
        (dict, "{'a': True}", {"a": True}),
        (int, "42", 42),
        (list[Line], [{"item": "kettle"}], [Line("kettle")]),
        (Order, '{"total": "5", "status": "paid"}', Order(Decimal(5), Status.PAID)),
        (Order, "Card expired.", "Card expired."),
        (dict, Point(1, 2), Point(1, 2)),
    ],
)
def test_plain_data_gets_the_type_that_the_tool_declares(annotation, plain, expected):
    def tool(): ...

    tool.__annotations__["return"] = annotation
    assert signatures.as_result_of(ToolUse("tool", {}, function=tool), plain) == expected


class CardExpiredError(Exception):
    pass


def test_an_error_that_is_named_without_its_module_can_be_caught():
    error = errors.decode_error(errors.error_from_text("CardExpiredError: in May"))
    assert isinstance(error, CardExpiredError)
    assert str(error) == "in May"


def test_a_default_may_be_given_by_a_pydantic_field():
    field = pytest.importorskip("pydantic").Field
    required, five, fresh = field(description="What to find"), field(5), field(default_factory=list)

    def search(query=required, limit=five, tags=fresh, page=1):
        pass

    assert signatures.defaults_of(search) == {"limit": 5, "page": 1}
