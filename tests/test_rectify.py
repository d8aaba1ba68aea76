import sys

import numpy as np
import pytest

from carotid_marl.analysis.rectify import neighbour_rectify, paper_rectify
from tests.helpers import cli, numbers, read_csv, run, true_mm


def loop_rows(path):
    return [row for row in read_csv(path) if row["source"].endswith("loop.dcm")]


def test_the_paper_gives_the_top_40_percent_the_mean_of_the_rest():
    values, changed = paper_rectify(np.array([[1.0, 2, 3, 4, 9]]), np.array([0.5, 0.1, 0.9, 0.2, 0.3]), 0.4)
    assert (values.tolist(), changed.tolist()) == ([[5, 2, 5, 4, 9]], [True, False, True, False, False])


@pytest.mark.parametrize(("missing", "filled"), [(1, True), (3, True), (4, False)])
def test_only_gaps_up_to_150_ms_are_filled(missing, filled):
    t, measured = np.arange(12) / 20, ~np.isin(np.arange(12), 4 + np.arange(missing))
    values, changed = neighbour_rectify(np.where(measured, t, np.nan)[None], t, np.zeros(12, bool), measured)
    assert changed.sum() == missing * filled
    assert values[0] == pytest.approx(t if filled else np.where(measured, t, np.nan), nan_ok=True)


def test_the_default_repairs_only_bad_frames_and_keeps_the_pulse_and_the_raw_values(results, loop):
    before = (results / "frames.csv").read_bytes()
    code = "import sys; from carotid_marl.cli.main import main; main(sys.argv[1:]); print('torch' in sys.modules)"
    assert run(sys.executable, "-c", code, "rectify", results).stdout.endswith("False\n")
    assert (results / "frames.csv").read_bytes() == before
    raw, rows = loop_rows(results / "frames.csv"), loop_rows(results / "rectified.csv")
    assert [index for index, row in enumerate(rows) if row["rectified"] == "true"] == [20, 21, 45]
    assert [row["raw_cald_mm"] for row in rows] == [row["cald_mm"] for row in raw]
    assert all(row.items() >= old.items() for row, old in zip(rows, raw, strict=True) if row["rectified"] == "false")
    truth = np.array(
        [true_mm(frame, np.arange(150.0, 400), "cald") for frame in loop if np.isfinite(frame.walls).all()]
    )
    assert np.ptp(numbers(rows, "cald_mm")) == pytest.approx(np.ptp(truth), rel=0.1)


def test_the_papers_method_works_on_each_loop_alone_from_the_table_alone(results, tmp_path):
    (tmp_path / "frames.csv").write_bytes((results / "frames.csv").read_bytes())
    assert cli("rectify", tmp_path, "--method", "paper", "--alpha", 0.5) == 0
    rows = read_csv(tmp_path / "rectified.csv")
    changed = [row for row in rows if row["rectified"] == "true"]
    kept = [row for row in loop_rows(tmp_path / "rectified.csv") if row["rectified"] == "false" and row["cald_px"]]
    assert len(changed) == len(kept) == 37
    assert numbers(changed, "cald_mm") == pytest.approx(numbers(kept, "cald_mm").mean())
    assert numbers(changed, "cosine_distance").min() >= numbers(kept, "cosine_distance").max()


@pytest.mark.parametrize("options", [["--alpha", 0.3], ["--method", "paper", "--alpha", 1]])
def test_wrong_usage(results, options):
    assert cli("rectify", results, *options) == 2
