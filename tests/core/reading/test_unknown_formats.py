"""A file that Heeler cannot read gets one message, however it is given."""

import gzip
import json

import pytest
import yaml

import heeler
from helpers.traces import completion, says, user

REQUEST = {"model": "m", "messages": [user("Refund it.")]}
REPLY = completion(says("Done."))
GOOD = json.dumps({"messages": [user("Hi."), says("Hello.")]})


def exchanges(indent=None):
    request = {"method": "POST", "uri": "https://example.com/v1", "body": json.dumps(REQUEST)}
    response = {"body": {"string": json.dumps(REPLY, indent=indent)}}
    return json.loads(json.dumps([{"request": request, "response": response}] * 3))


ENTRY = {"request": {"postData": {"text": json.dumps(REQUEST)}}, "response": {"content": {}}}
SPAN = {"traceId": "a" * 32, "id": "b" * 16, "name": "chat", "localEndpoint": {}, "tags": {}}
HOLDING_RUNS = {
    "cassette.yaml": (yaml.dump({"interactions": exchanges()}, width=999), "a VCR cassette"),
    "indented": (yaml.dump({"interactions": exchanges(indent=2)}), "a VCR cassette"),
    "ruby.yml": ("---\n" + yaml.dump({"http_interactions": exchanges()}), "a VCR cassette"),
    "cassette.json": (json.dumps({"interactions": exchanges()}, indent=4), "a VCR cassette"),
    "page.har": (json.dumps({"log": {"creator": {}, "entries": [ENTRY]}}), "a HAR file"),
    "zipkin.json": (json.dumps([SPAN, SPAN]), "Zipkin"),
    "zipkin_traces.json": (json.dumps([[SPAN, SPAN], [SPAN]]), "Zipkin"),
}
UNRELATED = {
    "rows.jsonl": '{"a": 1}\n' * 40,
    "table.csv": "a,b,c\n" + "1,2,3\n" * 40,
    "code.txt": "function f() {\n  return {\n    a: 1\n  }\n}\n" * 40,
    "suite.yaml": f'tools: [{{a: ["b"]}}]\nexample: {GOOD}\n',
}


def problems(*paths, **options):
    """Return how many runs were read, and the lines of the error."""
    traces = []
    with pytest.raises(heeler.HeelerError) as caught:
        traces.extend(heeler.load(*paths, **options))
    return len(traces), str(caught.value).splitlines()


def written(path, text):
    path.write_text(text)
    return path


@pytest.mark.parametrize("chosen", [None, "openai", "otel", "heeler"])
@pytest.mark.parametrize("name", [*HOLDING_RUNS, *UNRELATED])
def test_a_named_file_gets_one_message_with_advice(name, chosen, tmp_path):
    text, what = HOLDING_RUNS.get(name) or (UNRELATED[name], "format")
    count, [line] = problems(written(tmp_path / name, text), format=chosen)
    assert count == 0
    assert all(words in line for words in (name, what, "docs/formats.md", "--from", "--map"))


@pytest.mark.parametrize("name", HOLDING_RUNS)
def test_in_a_folder_one_that_holds_runs_is_one_bad_record(name, tmp_path, caplog):
    written(tmp_path / "good.json", GOOD)
    written(tmp_path / name, HOLDING_RUNS[name][0])
    count, [line] = problems(tmp_path)
    assert (count, HOLDING_RUNS[name][1] in line) == (1, True)
    [trace] = heeler.load(tmp_path, skip_bad=True)
    assert (len(caplog.messages), "steps" in trace.gaps) == (1, False)


@pytest.mark.parametrize("name", UNRELATED)
def test_in_a_folder_an_unrelated_one_is_skipped(name, tmp_path, caplog):
    written(tmp_path / "good.json", GOOD)
    written(tmp_path / name, UNRELATED[name])
    assert [trace.output for trace in heeler.load(tmp_path)] == ["Hello."]
    assert caplog.messages == [f"{tmp_path / name}: skipped, as it is no trace file"]


def test_a_cassette_is_known_when_it_is_compressed(tmp_path):
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(HOLDING_RUNS["indented"][0].encode()))
    assert "a VCR cassette" in problems(path)[1][0]


def test_an_example_in_a_page_is_read_only_on_request(tmp_path):
    path = written(tmp_path / "README.md", f"For example:\n\n{GOOD}\n")
    assert "unknown format" in problems(path)[1][0]
    assert [trace.output for trace in heeler.load(path, format="openai")] == ["Hello."]


def test_json_is_read_whatever_its_extension(tmp_path):
    assert [trace.output for trace in heeler.load(written(tmp_path / "a.yaml", GOOD))] == ["Hello."]


def test_printed_values_are_named_as_such(tmp_path):
    _, [line] = problems(written(tmp_path / "log.txt", f"{REQUEST!r}\n" * 40))
    assert "json.dumps" in line


@pytest.mark.parametrize("chosen", [None, "openai"])
def test_damage_is_still_reported_line_by_line(chosen, tmp_path):
    path = written(tmp_path / "log.jsonl", f"{GOOD}\n{GOOD[:30]}\n{GOOD[:40]}\n")
    count, lines = problems(path, format=chosen)
    assert (count, ["not valid JSON" in line for line in lines]) == (1, [True, True])
    _, lines = problems(written(path, f"{GOOD[:30]}\n{GOOD[:40]}\n"), format=chosen)
    assert all("not valid JSON" in line and "--map" not in line for line in lines)
