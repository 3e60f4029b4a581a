"""A server that is given no token: who may read, who may write, and where its token is kept."""

import json
import os
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

import heeler
from heeler import HeelerError
from heeler._schema.stored import to_line
from heeler._stores import connect
from heeler_monitor import flush
from heeler_monitor._server.app import create_app
from heeler_monitor._tokens import SIGNATURE_HEADER, Token, new_token
from helpers.serving import serving
from helpers.stored_runs import recorded, run

PAGE = {"Accept": "text/html"}
LINES = {"Content-Type": "application/jsonl"}
TOKEN = "a-long-enough-test-token"


@pytest.fixture(autouse=True)
def _a_run(store):
    store.save(run("one", answer="the private answer"))


@pytest.fixture(autouse=True)
def data_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(folder := tmp_path / "data"))
    monkeypatch.delenv("HEELER_TOKEN", raising=False)
    return folder


@pytest.fixture
def browser_at(database):
    """Each call starts another application, whose token is TOKEN."""

    def start(port=8787):
        app = create_app(database, token=Token(TOKEN))
        return TestClient(app, f"http://localhost:{port}", headers=PAGE, follow_redirects=False)

    return start


@pytest.fixture
def stranger(database):
    return TestClient(create_app(database), "http://localhost:8787")


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield listening


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("headers", [{}, PAGE, {SIGNATURE_HEADER: "0" * 64}, {"Cookie": "heeler="}])
def test_every_route_but_the_open_ones_takes_a_credential(stranger, headers):
    promised = (Path(__file__).parents[2] / "promises" / "routes.txt").read_text().splitlines()
    routes = [line.split()[:2] for line in promised if line.startswith(("GET ", "POST "))]
    served = set()
    for method, path in [*routes, ("GET", "/openapi.json"), ("HEAD", "/"), ("GET", "/absent")]:
        address = path.format(id="one", name="support")
        answer = stranger.request(method, address, headers=headers)
        assert "private" not in answer.text
        if answer.status_code != 401:
            served.add(f"{method} {path}")
    assert served == {"GET /health", "GET /static/{name}", "POST /v1/traces", "POST /api/traces"}


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer meant-for-another-server"}])
def test_anyone_on_loopback_may_send_runs(stranger, store, headers):
    spans = stranger.post("/v1/traces", json=recorded("langchain_standard"), headers=headers)
    whole = stranger.post("/api/traces", content=to_line(run("two")), headers=LINES | headers)
    assert (spans.json(), whole.json()["ids"], len(store.list_traces())) == ({}, ["two"], 3)


def test_a_given_token_is_needed_to_send_runs_too(client_of):
    answer = client_of(token=TOKEN).post("/api/traces", content=to_line(run("two")), headers=LINES)
    assert answer.status_code == 401


def test_a_failing_store_is_named_to_its_owner_alone(stranger, client, database, sql):
    sql("ALTER TABLE runs RENAME TO gone")
    for path, status in (("/v1/traces", 503), ("/api/traces", 500)):
        told = stranger.post(path, json=recorded("langchain_standard"))
        owner = client.post(path, json=recorded("langchain_standard"))
        assert (told.status_code, database.name in told.text) == (status, False)
        assert (owner.status_code, database.name in owner.text) == (status, True)


@pytest.mark.parametrize(
    ("link", "then"),
    [
        ("/?token={}", "/"),
        ("/agents?token={}&period=7d", "/agents?period=7d"),
        ("http://localhost:8787//other.example?token={}", "/"),
    ],
)
@pytest.mark.parametrize(("given", "status"), [(TOKEN, 200), ("from-the-last-start", 401)])
def test_a_link_leads_to_an_address_without_its_token(browser_at, link, then, given, status):
    browser = browser_at()
    answer = browser.get(link.format(given))
    assert answer.headers["location"] == then
    assert TOKEN not in str(answer.headers)
    assert browser.get(then).status_code == status


def test_signing_out_ends_that_sign_in_and_no_other(browser_at):
    browser = browser_at()
    copies = []
    elsewhere = TestClient(browser.app, browser.base_url)
    for one in (elsewhere, browser, browser):
        one.get(f"/?token={TOKEN}")
        copies.append({"Cookie": f"heeler-8787={one.cookies['heeler-8787']}"})
    assert browser.post("/sign-out", headers={"Origin": "http://localhost:3000"}).status_code == 403
    assert browser.get("/").status_code == 200
    assert browser.post("/sign-out").headers["location"] == "/sign-in"
    assert not browser.cookies
    assert [browser.get("/", headers=copy).status_code for copy in copies] == [200, 401, 401]


def test_servers_with_one_token_share_no_sign_in(browser_at):
    first = browser_at(8787)
    second = browser_at(8788)
    for browser in (first, second):
        browser.get(f"/?token={TOKEN}")
    assert set(first.cookies).isdisjoint(second.cookies)
    copied = {"Host": "localhost:8787", "Cookie": f"heeler-8787={first.cookies['heeler-8787']}"}
    assert [one.get("/", headers=copied).status_code for one in (first, second)] == [200, 401]


def test_the_file_is_private_whatever_was_there(listener, data_home, tmp_path):
    (folder := data_home / "heeler" / "tokens").mkdir(parents=True)
    folder.chmod(0o777)
    (public := tmp_path / "public").write_text("as it was")
    (folder / f"127.0.0.1-{listener.getsockname()[1]}").symlink_to(public)
    before = os.umask(0)
    try:
        token = new_token(listener)
    finally:
        os.umask(before)
    assert (token.file.read_text(), public.read_text()) == (token.secret, "as it was")
    assert (mode_of(token.file), mode_of(folder)) == (0o600, 0o700)


def test_a_server_that_ends_late_leaves_the_next_ones_file(listener):
    earlier = new_token(listener)
    later = new_token(listener)
    earlier.remove_file()
    assert later.file.read_text() == later.secret


def test_without_xdg_data_home_the_file_is_in_the_home(listener, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", "")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert new_token(listener).file.parent == tmp_path / ".local/share/heeler/tokens"


def test_with_nowhere_to_keep_the_token_the_link_still_works(db, data_home, monkeypatch):
    data_home.write_text("not a folder")
    with serving(db, data_home=data_home) as server:
        assert "needs it in HEELER_TOKEN" in server.greeting
        assert "set-cookie" in server.as_stranger().ask(f"/?token={server.token}").headers
        monkeypatch.setenv("HEELER_TOKEN", server.token)
        assert connect(server.url).get_trace("one").id == "one"


def test_the_owner_reads_and_another_account_records(db, data_home, cli, tmp_path, monkeypatch):
    with serving(db, data_home=data_home) as server:
        (file,) = data_home.glob("heeler/tokens/*")
        assert str(file) in server.as_stranger().ask("/", Accept="text/html").body.decode()
        assert cli("serve", "--port", str(server.port)).exit_code == 2
        assert file.read_text() == server.token

        monkeypatch.setenv("HEELER_TOKEN", "meant-for-another-server")
        for url in (server.url, f"http://localhost:{server.port}"):
            assert json.loads(cli("analyze", "one", "--db", url, "--json").stdout)["causes"] == []

        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another account"))
        monkeypatch.delenv("HEELER_TOKEN")
        with heeler.capture("remote", store=server.url) as captured, heeler.span("find", "tool"):
            pass
        flush()
        assert server.ask(f"/api/traces/{captured.trace.id}").status == 200
        with pytest.raises(HeelerError, match="needs its token"):
            connect(server.url).get_trace("one")

        server.process.terminate()
        server.process.wait()
        assert server.token not in server.process.stderr.read()
    assert not file.exists()


def test_what_a_killed_server_leaves_opens_nothing(db, data_home, port):
    with serving(db, "--port", str(port), data_home=data_home) as killed:
        pass
    with socket.create_server(("127.0.0.1", port)) as another_program:
        command = [sys.executable, "-m", "heeler", "analyze", "one", "--db", killed.url]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL), another_program.accept()[0] as c:
            heard = c.recv(1 << 16).decode()
    assert heard.startswith("GET /api/traces/one")
    assert killed.token not in heard
    with serving(db, "--port", str(port), data_home=data_home) as server:
        assert server.ask("/api/traces", Authorization=f"Bearer {killed.token}").status == 401
        assert connect(server.url).get_trace("one").id == "one"


def test_a_signature_holds_for_its_own_connection_alone(database):
    app = create_app(database, token=Token(TOKEN))
    token = Token(TOKEN)
    signed = {SIGNATURE_HEADER: token.signature(("127.0.0.1", 50001))}

    def status_from(port):
        async def connected(scope, receive, send):
            await app(scope | {"client": ("127.0.0.1", port)}, receive, send)

        client = TestClient(connected, "http://localhost")
        return client.get("/api/traces", headers=signed).status_code

    assert (status_from(50001), status_from(50002)) == (200, 401)


def test_a_given_token_is_neither_printed_nor_kept(db, data_home):
    with serving(db, "--token", TOKEN, data_home=data_home) as server:
        page = server.ask("/", Accept="text/html").body.decode()
        assert (TOKEN in server.greeting, data_home.exists()) == (False, False)
    assert "HEELER_TOKEN" in page
