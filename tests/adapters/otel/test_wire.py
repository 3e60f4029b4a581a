import pytest

from heeler_otel._envelopes.protobuf import WireError, decode, encode_field


def attributes(value, key="key", more=b""):
    pair = encode_field(1, key) + encode_field(2, value) + more
    return decode("Resource", memoryview(encode_field(1, pair)))["attributes"]


@pytest.mark.parametrize("key", ["", "k", "k" * 127, "k" * 128])
def test_text_is_read_at_every_width_of_its_length(key):
    for length in (*range(5), *range(120, 135), *range(16_375, 16_390), 3_000_000):
        read = attributes(encode_field(1, "x" * length), key)
        assert read == [{"key": key, "value": {"stringValue": "x" * length}}]


def test_what_follows_the_text_is_no_part_of_it():
    assert attributes(encode_field(1, "a"), more=encode_field(9, 1))[0]["value"] == {
        "stringValue": "a"
    }
    assert attributes(encode_field(1, "a") + encode_field(3, 7))[0]["value"]["intValue"] == 7


def test_text_that_is_cut_is_an_error():
    with pytest.raises(WireError):
        attributes(encode_field(1, "some text")[:-1])
