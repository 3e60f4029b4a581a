import socket

import pytest

from helpers.serving import serving
from helpers.stored_runs import run

TOKEN = "a-long-enough-test-token"
PAGE = {"Accept": "text/html"}
PATHS = ["/", "/api/traces", "/api/traces/one", "/runs/one", "/openapi.json"]


@pytest.fixture(autouse=True)
def _a_run(store):
    store.save(run("one", answer="the private answer"))


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example:8787"},
        {"Host": "localhost.example"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_another_site_can_neither_read_nor_write(client, headers):
    assert {client.get(path, headers=headers).status_code for path in PATHS} == {403}
    assert client.post("/v1/traces", json={}, headers=headers).status_code == 403


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "127.0.0.1:8787"},
        {"Host": "[::1]:8787"},
        {"Origin": "http://localhost:8787", "Sec-Fetch-Site": "same-origin"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_its_own_pages_and_links_to_them_are_served(client, headers):
    assert client.get("/", headers=headers).status_code == 200


@pytest.mark.parametrize("path", ["/", "/api/traces/absent", "/absent"])
def test_every_answer_confines_the_browser(client, path):
    headers = client.get(path, headers=PAGE).headers
    assert headers["content-security-policy"].startswith("default-src 'none'")
    assert (headers["x-content-type-options"], headers["cache-control"]) == ("nosniff", "no-store")


@pytest.mark.parametrize("given", [None, "Bearer wrong", TOKEN, "Bearer "])
def test_with_a_token_nothing_is_served_without_it(client_of, given):
    client = client_of(token=TOKEN)
    headers = PAGE | ({"Authorization": given} if given else {})
    answers = [client.get(path, headers=headers) for path in PATHS]
    answers.append(client.post("/v1/traces", json={}, headers=headers))
    assert {(answer.status_code, "private" in answer.text) for answer in answers} == {(401, False)}
    assert client.get("/health").json() == {"status": "ok"}


def test_the_token_serves_any_host_but_no_other_origin(client_of):
    client = client_of(token=TOKEN)
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "team"}
    assert client.get("/api/traces/one", headers=headers).status_code == 200
    assert client.get("/", headers=headers | {"Origin": "http://other.example"}).status_code == 403


def test_a_browser_signs_in_once_and_goes_on_to_its_page(client_of):
    client = client_of(token=TOKEN)
    assert 'value="/?status=ok"' in client.get("/?status=ok", headers=PAGE).text
    assert client.post("/sign-in", data={"token": "wrong"}).status_code == 401
    form = {"token": TOKEN, "then": "/?status=ok"}
    answer = client.post("/sign-in", data=form, follow_redirects=False)
    assert answer.headers["location"] == "/?status=ok"
    assert "HttpOnly" in answer.headers["set-cookie"]
    assert TOKEN not in answer.headers["set-cookie"]
    assert client.get("/api/traces/one").status_code == 200


@pytest.mark.parametrize("then", ["//other.example", "/\\other.example", "http://other.example"])
def test_signing_in_leads_to_no_other_site(client_of, then):
    form = {"token": TOKEN, "then": then}
    answer = client_of(token=TOKEN).post("/sign-in", data=form, follow_redirects=False)
    assert answer.headers["location"] == "/"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_another_address_needs_a_token(cli, host, monkeypatch):
    monkeypatch.setenv("HEELER_TOKEN", "")
    done = cli("serve", "--host", host)
    assert (done.exit_code, "HEELER_TOKEN" in done.stderr) == (2, True)


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("serve", "--port", port := str(taken.getsockname()[1]))
    assert (done.exit_code, f"port {port}: Address already in use" in done.stderr) == (2, True)


def test_the_token_comes_from_the_environment(db, monkeypatch):
    monkeypatch.setenv("HEELER_TOKEN", TOKEN)
    with serving(db) as server:
        assert server.ask("/api/traces").status == 401
        assert server.ask("/api/traces", Authorization=f"Bearer {TOKEN}").status == 200


def test_health_tells_a_stranger_nothing_of_a_failing_store(client_of, sql):
    client = client_of(token="a-long-enough-test-token")
    sql("ALTER TABLE runs RENAME TO gone")
    answer = client.get("/health")
    assert (answer.status_code, answer.json()) == (503, {"message": "the store cannot be read"})
