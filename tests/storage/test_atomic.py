import errno
import os
import subprocess
import sys

import pytest

from eigenlens import InputError
from eigenlens.storage.atomic import atomic_write, check_writable

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")


@pytest.fixture
def old(tmp_path):
    (tmp_path / "out").write_text("old")
    return tmp_path / "out"


def write(path, text, failure=None):
    with atomic_write(path, "w") as file:
        file.write(text)
        if failure:
            raise failure


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failure_keeps_the_old_file_and_leaves_no_litter(old, failure):
    with pytest.raises(failure):
        write(old, "new", failure)
    assert old.read_text() == "old"
    write(old, "caf\u00e9\r\n")
    assert old.read_bytes() == b"caf\xc3\xa9\r\n"
    assert list(old.parent.iterdir()) == [old]


def test_a_kill_keeps_the_old_file(old):
    code = (
        "import os, sys; from eigenlens.storage.atomic import atomic_write\n"
        "with atomic_write(sys.argv[1]) as f: f.write(b'new'); f.flush(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code, old], check=False).returncode == 9
    assert old.read_text() == "old"


@posix
def test_links_permissions_and_umask(old):
    old.chmod(0o600)
    link, new = old.with_name("link"), old.with_name("new")
    link.symlink_to(old)
    before = os.umask(0o027)
    try:
        write(link, "through")
        write(new, "")
    finally:
        os.umask(before)
    assert link.is_symlink()
    assert old.read_text() == "through"
    assert [path.stat().st_mode & 0o777 for path in (old, new)] == [0o600, 0o640]


@posix
def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    check_writable(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write(pipe, "rows")
        assert reader.read() == "rows"


def test_a_full_disk_names_the_file(old):
    with pytest.raises(OSError, match="Disk full") as caught:
        write(old, "new", OSError(errno.ENOSPC, "Disk full"))
    assert caught.value.filename == str(old)


def test_outputs_are_refused_before_the_work(old, tmp_path):
    (tmp_path / "alias").hardlink_to(old)
    for path, message in [
        (tmp_path, "names a folder"),
        (f"{tmp_path}/new/", "names a folder"),
        (tmp_path / "no/out", "there is no folder"),
        (old / "out", "Cannot write"),
        (tmp_path / ("x" * 300), "Cannot write"),
        (tmp_path / "alias", "would overwrite the input"),
    ]:
        with pytest.raises(InputError, match=message):
            check_writable(path, [tmp_path / "gone", old])
    check_writable(old, [tmp_path])
    assert len(list(tmp_path.iterdir())) == 2
