"""A file that mfcd writes appears whole or not at all."""

import os
import resource
import stat

import pytest

from mfcd import InputError
from mfcd.tables.writing import write_file


@pytest.mark.parametrize("before", [None, b"old"])
def test_a_write_that_runs_out_of_room_leaves_the_folder_as_it_was(tmp_path, before):
    path = tmp_path / "out.csv"
    if before:
        path.write_bytes(before)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(InputError, match="cannot write .*out.csv"):
            write_file(path, b"x" * 5000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == ([before] if before else [])


def test_an_interrupted_write_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    write_file(tmp_path / "out.csv", b"old")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_file(tmp_path / "out.csv", b"new")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_links_and_permissions_stay(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.write_bytes(b"old")
    real.chmod(0o640)
    link.symlink_to(real.name)
    write_file(link, b"new")
    assert link.is_symlink() and real.read_bytes() == b"new"
    assert stat.S_IMODE(real.stat().st_mode) == 0o640


def test_a_new_file_has_the_usual_permissions_and_any_length_of_name(tmp_path):
    (tmp_path / "usual").touch()
    write_file(path := tmp_path / ("n" * 255), b"new")
    assert path.stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_pipes_and_standard_output_are_written_to(tmp_path, capfd):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_file(pipe, b"through")
        assert reader.read() == b"through"
    write_file("/dev/stdout", b"shown")
    assert capfd.readouterr().out == "shown"


def test_a_folder_or_a_missing_one_is_named(tmp_path):
    for path, cause in ((tmp_path, "Is a directory"), (tmp_path / "no" / "x", "No such file")):
        with pytest.raises(InputError, match=cause):
            write_file(path, b"")
