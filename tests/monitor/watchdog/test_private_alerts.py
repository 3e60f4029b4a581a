"""No secret is in any alert, and no email address in one that goes to a chat service."""

import pytest

from heeler._stores import ACTION_KEY
from heeler._text import shorten
from heeler_monitor._store.tables import storable
from heeler_monitor._watchdog.wording import latest_error, without_addresses
from helpers.webhook_servers import DiscordHook, SlackHook

KEY = "sk-proj-" + "A1b2C3d4E5f6G7h8" * 3
ADDRESSES = [
    "zoe.quill@corp.example",
    "zoe.o'quill+tag@mail.corp.example",
    "zoe.müller@bücher.example",
    "zoe%40corp.example",
    "zoe@163.com",
]


def test_no_part_of_a_chat_alert_has_an_address_or_a_key(cli, scene, write):
    agent = f"{'mail ' * 15}zoe@corp.example"  # a title is cut in the middle of the address
    action = {ACTION_KEY: f"send {KEY} zoe@corp.example"}
    scene.add(6, agent=agent, metadata=action, error=f"550 <zoe@corp.example> refused {KEY}")
    check = {"kind": "contains_answer", "required": ["Dear zoe@corp.example"]}
    suite = write("suite.yaml", {"id": "greets zoe@corp.example", "asserts": [check]})
    with DiscordHook() as discord, SlackHook() as slack:
        done = cli("watch", "--suite", suite, "--discord", discord.url, "--slack", slack.url)
    assert len(discord.taken) == len(slack.taken) == 2
    sent = str(discord.taken + slack.taken)
    assert "550 <[email]> refused" in sent
    assert not any(part in sent for part in ("zoe", "corp", "A1b2"))
    assert "550 <zoe@corp.example>" in done.stdout
    assert "A1b2" not in done.output + cli("watch").output


@pytest.mark.parametrize("address", ADDRESSES)
@pytest.mark.parametrize("opening", ["", f"{KEY} {KEY} "])
def test_an_error_is_never_cut_inside_an_address(address, opening):
    for length in range(0, 210, 2):
        error = f"{opening}{'- ' * (length // 2)}to {address} failed. {'Sorry. ' * 30}"
        assert "zoe" not in without_addresses(latest_error(storable(error)))
        assert "zoe" not in without_addresses(shorten(error))


def test_an_error_is_never_cut_inside_a_key():
    for length in range(0, 100, 2):
        error = f"{KEY} {KEY} {'- ' * (length // 2)}{KEY} was refused. {'Sorry. ' * 30}"
        assert "sk-proj" not in latest_error(storable(error))


@pytest.mark.parametrize("address", [*ADDRESSES, '"zoe quill"@corp.example', "zoe@[10.0.0.1]"])
def test_an_address_is_masked_whole(address):
    assert without_addresses(f"Write to <{address}>, or {address}.") == (
        "Write to <[email]>, or [email]."
    )


@pytest.mark.parametrize("text", ["left-pad@1.3.0", "claude@20250514", "see @watched", "5 @ 2 EUR"])
def test_what_is_no_address_stays(text):
    assert without_addresses(text) == text
