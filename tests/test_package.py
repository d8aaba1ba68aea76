"""Installed outside the checkout, the package measures with nothing else at hand."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, by_name, dicom, run, save_dicom

PIP = ("-m", "pip", "--disable-pip-version-check")
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation")


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_measures(tmp_path, still, route):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "carotid_marl", source / "carotid_marl", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    if route == "wheel":
        run(sys.executable, *PIP, "wheel", *OFFLINE, source, "--wheel-dir", tmp_path)
        (package,) = tmp_path.glob("*.whl")
    else:
        for command in ("init -q", "add .", "-c user.name=test -c user.email=test@localhost commit -qm test"):
            subprocess.run(["git", *command.split()], cwd=source, check=True)
        package = f"git+{source.as_uri()}"
    site = tmp_path / "site"
    run(sys.executable, *PIP, "install", *OFFLINE, "--target", site, package)

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert run(sys.executable, "-c", "import carotid_marl; print(carotid_marl.__file__)", **outside).stdout.startswith(
        str(site)
    )
    run(
        site / "bin" / "carotid-marl",
        "measure",
        save_dicom(tmp_path / "a.dcm", dicom([still.image])),
        "--out",
        "out",
        **outside,
    )
    assert by_name(tmp_path / "out")["a.dcm"]["status"] == "ok"
    assert (site / "carotid_marl" / "study" / "review" / "static" / "review.js").exists()
