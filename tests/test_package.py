"""Installed outside the checkout, the package measures with nothing else at hand."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT, by_name, dicom, run, save_dicom

PIP = ("-m", "pip", "--disable-pip-version-check")
PAPER_STEPS = "from carotid_marl import parallel_env; print(parallel_env('envs/paper.yaml').rules.steps_px)"
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation")


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_measures(tmp_path, still, route):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "carotid_marl", source / "carotid_marl", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("envs", "policies", "rllib_configs"):
        shutil.copytree(ROOT / name, source / name)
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
    wanted = [path for path in (source / "carotid_marl").rglob("*.*") if "__pycache__" not in path.parts]
    assert [path for path in wanted if not (site / path.relative_to(source)).exists()] == []
    run(site / "bin" / "carotid-marl", "configs", "--out", "copied", **outside)
    assert (tmp_path / "copied" / "envs" / "paper.yaml").read_bytes() == (ROOT / "envs" / "paper.yaml").read_bytes()
    if route == "wheel":
        assert "(1.0,)" in run(sys.executable, "-c", PAPER_STEPS, **outside).stdout
        brief = (
            "--config",
            '{"min_sample_timesteps_per_iteration": 1, "training_intensity": 1}',
            "--storage-path",
            "runs",
        )
        stop = ("--stop", '{"training_iteration": 1}')
        run(site / "bin" / "rllib", "train", "file", "rllib_configs/smoke.yaml", *brief, *stop, **outside)
