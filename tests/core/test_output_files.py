"""What becomes of a file that Heeler writes over."""

import os
import stat
import struct

import pytest

from heeler._files import write_whole

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs modes and descriptors")
ACL = "system.posix_acl_access"


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "out").write_text("old")
    return path


@pytest.fixture
def other_group(old):
    groups = {4242} if os.geteuid() == 0 else set(os.getgroups()) - {old.stat().st_gid}
    if not groups:
        pytest.skip("needs a second group")
    os.chown(old, -1, group := groups.pop())
    return group


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o444, 0o755])
def test_a_replaced_file_keeps_its_mode(old, mode):
    old.chmod(mode)
    write_whole(old, [b"new"])
    assert (old.read_text(), mode_of(old)) == ("new", mode)
    assert list(old.parent.iterdir()) == [old]


def test_a_draft_is_private_from_the_moment_that_it_is_made(old, monkeypatch):
    old.chmod(0o640)
    modes = []
    monkeypatch.setattr(os, "fchown", lambda file, *_: modes.append(os.fstat(file).st_mode))
    write_whole(old, [b"new"])
    assert stat.S_IMODE(modes[0]) == 0o600


def test_a_new_file_has_the_usual_mode(old):
    write_whole(new := old.with_name("n" * 255), [b"new"])
    assert mode_of(new) == mode_of(old)


def test_a_link_still_leads_to_the_file(old):
    old.chmod(0o600)
    (link := old.with_name("link")).symlink_to(old.name)
    write_whole(link, [b"new"])
    assert link.is_symlink()
    assert (old.read_text(), mode_of(old)) == ("new", 0o600)


def test_a_replaced_file_keeps_its_group(old, other_group):
    old.chmod(0o640)
    write_whole(old, [b"new"])
    assert (old.stat().st_gid, mode_of(old)) == (other_group, 0o640)


@pytest.mark.parametrize(("before", "after"), [(0o640, 0o600), (0o664, 0o644)])
def test_another_group_gains_nothing(old, other_group, monkeypatch, before, after):
    def refuse(*_):
        raise PermissionError

    old.chmod(before)
    monkeypatch.setattr(os, "fchown", refuse)
    write_whole(old, [b"new"])
    assert mode_of(old) == after


def let_one_user_read(path, attribute):
    owner, user, group, mask, others = (
        (1, 6, -1),
        (2, 4, 4242),
        (4, 0, -1),
        (16, 4, -1),
        (32, 0, -1),
    )
    entries = b"".join(struct.pack("<HHi", *e) for e in (owner, user, group, mask, others))
    try:
        os.setxattr(path, attribute, struct.pack("<I", 2) + entries)
    except (OSError, AttributeError):
        pytest.skip("needs access lists")


def test_a_replaced_file_keeps_its_access_list(old):
    let_one_user_read(old, ACL)
    before = os.getxattr(old, ACL)
    write_whole(old, [b"new"])
    assert os.getxattr(old, ACL) == before


def test_a_replaced_file_gains_no_reader_from_its_folder(old):
    let_one_user_read(old.parent, "system.posix_acl_default")
    write_whole(old, [b"new"])
    assert ACL not in os.listxattr(old)
