"""Commands whose standard streams are closed or unread, and whose locale lacks their text."""

import os
import shutil
import subprocess
import sys

import pytest

from typica import api

TYPICA = [sys.executable, "-P", "-m", "typica.cli"]


def closed(command, redirections="<&- >&- 2>&-"):
    return subprocess.run(["sh", "-c", f'exec "$@" {redirections}', "sh", *command]).returncode


def unread(command):
    """As under `2>&1 | head`, once head has gone."""
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        return subprocess.run(command, stdout=pipe, stderr=pipe).returncode


def test_a_run_commits_with_every_stream_closed(photos, tmp_path):
    options = ["--store", tmp_path / "out", "--model", "gist", "--workers", "1"]
    assert closed([*TYPICA, "run", photos, *options]) == 0
    assert api.status(tmp_path / "out").images == 48


def test_a_program_commits_though_it_closed_stdin_and_nobody_reads(photos, tmp_path):
    script = "import os, sys; from typica.api import run; os.close(0); sys.stdout.close()\n"
    script += "run(*sys.argv[1:], model='gist', workers=1)"
    assert unread([sys.executable, "-P", "-c", script, photos, tmp_path / "out"]) == 0
    assert api.status(tmp_path / "out").images == 48


@pytest.mark.parametrize("start", [closed, unread])
def test_the_exit_status_is_that_of_the_work(start, finished, tmp_path):
    assert start([*TYPICA, "--help"]) == 0
    assert start([*TYPICA, "status", "--wrong"]) == 2
    assert start([*TYPICA, "status", tmp_path / "nothing"]) == 1
    assert start([*TYPICA, "status", finished / "out"]) == 0


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="there is no /dev/full")
def test_results_lost_to_a_full_disk_are_a_failure(finished):
    assert closed([*TYPICA, "status", finished / "out"], ">/dev/full 2>&-") != 0


def test_no_file_takes_the_place_of_a_closed_stream(tmp_path):
    script = "import os, sys, typica.offline\nwith open(sys.argv[1], 'w'):\n"
    script += "    for descriptor in range(3): os.write(descriptor, b'noise')"
    assert closed([sys.executable, "-P", "-c", script, tmp_path / "file"]) == 0
    assert (tmp_path / "file").read_bytes() == b""


@pytest.fixture
def latin1(tmp_path):
    name = "en_US.ISO-8859-1"
    make = ["localedef", "-i", "en_US", "-f", "ISO-8859-1", tmp_path / name]
    if not shutil.which("localedef") or subprocess.run(make, capture_output=True).returncode:
        pytest.skip("a Latin-1 locale cannot be built here")
    return {"LOCPATH": str(tmp_path), "LC_ALL": name}


def output(env, *arguments):
    done = subprocess.run([*TYPICA, *arguments], env=os.environ | env, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_latin1_output_escapes_what_it_lacks_and_names_still_match(latin1, photos, tmp_path):
    (photos / "train/cross").rename(photos / "train/猫")
    names = {"猫": "狗", "circle": "é"}
    rows = [f"train/{old}/{i}.png,{new}" for old, new in names.items() for i in range(12)]
    (tmp_path / "表.csv").write_text("\n".join(["path,label", *rows]), "utf-8")
    text = output(latin1, "check", photos, "--labels", tmp_path / "表.csv")
    assert rb"\u72d7 (12)" in text
    assert b"\xe9 (12)" in text


def test_a_path_in_the_encoding_of_the_locale_is_read(latin1, photos):
    place = photos.rename(photos.with_name(os.fsdecode(b"caf\xe9")))
    assert b"48 images in" in output(latin1, "check", place)


def test_an_ascii_locale_stores_chinese_names(photos, tmp_path):
    for split in ("train", "val"):
        (photos / split / "cross").rename(photos / split / "猫")
    env, store = {"LC_ALL": "C", "PYTHONUTF8": "0"}, tmp_path / "店"
    output(env, "run", photos, "--store", store, "--model", "gist", "--workers", "1")
    output(env, "export", store, "-o", tmp_path / "表.csv")
    assert '"猫"' in (tmp_path / "表.csv").read_text("utf-8")
