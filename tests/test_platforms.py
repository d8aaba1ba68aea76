"""What differs on Windows and macOS, by mocks."""

import errno
import ntpath
import os
import pickle
import sys
from pathlib import Path
from unittest import mock

import pytest

from carotid_marl import local_ray
from carotid_marl.files import FileInUseError, replace_file


def failing_replace(monkeypatch, code):
    monkeypatch.setattr(Path, "replace", mock.Mock(side_effect=OSError(code, os.strerror(code), "the partial file")))


@pytest.mark.parametrize("code", [errno.EACCES, errno.EBUSY])
def test_a_table_that_is_open_in_excel_is_named_and_kept(tmp_path, monkeypatch, code):
    replace_file(table := tmp_path / "summary.csv", "old")
    failing_replace(monkeypatch, code)
    with pytest.raises(FileInUseError, match="close this file") as caught:
        replace_file(table, "new")
    assert str(pickle.loads(pickle.dumps(caught.value))).endswith(str(table))
    assert (list(tmp_path.iterdir()), table.read_text()) == ([table], "old")


@pytest.mark.parametrize(("code", "exists"), [(errno.ENOSPC, True), (errno.EACCES, False)])
def test_other_failures_are_not_blamed_on_an_open_file(tmp_path, monkeypatch, code, exists):
    if exists:
        (tmp_path / "summary.csv").touch()
    failing_replace(monkeypatch, code)
    with pytest.raises(OSError, match=os.strerror(code)):
        replace_file(tmp_path / "summary.csv", "new")


@pytest.mark.parametrize(
    ("platform", "interface"), [("linux", "lo"), ("darwin", "lo0"), ("win32", "Loopback Pseudo-Interface 1")]
)
def test_a_private_ray_gets_its_own_home_and_the_platforms_loopback(monkeypatch, platform, interface):
    expand, ray, seen = ntpath.expanduser if platform == "win32" else os.path.expanduser, mock.Mock(), []
    ray.init.side_effect = lambda *_, **__: seen.extend(
        [Path(expand("~/ray_bootstrap_config.yaml")).read_text(), os.environ["GLOO_SOCKET_IFNAME"]]
    )
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setattr(local_ray, "sys", mock.Mock(platform=platform))
    monkeypatch.setenv("USERPROFILE", home := str(Path.home()))
    with local_ray.ray_session("local"):
        assert expand("~") == home
    assert seen == ["{}\n", interface]
