"""The Python call, on simulated scans with known walls."""

import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from carotid_marl import measure
from carotid_marl.data.simulator.ranges import CLEAR, SimSettings
from carotid_marl.data.simulator.scene import Scene
from carotid_marl.data.simulator.screen import compress, on_screen
from tests.helpers import MM_PER_PX, loop_stills, run, scene, still_of, true_mm, without_intima


def test_whole_screens_are_measured_over_10_mm_within_their_intervals():
    errors = []
    for rng in np.random.default_rng(3).spawn(12):
        still = on_screen(Scene.draw(rng, CLEAR).still(rng), rng)
        result = measure(still.image, mm_per_px=still.mm_per_px)
        assert (result.status, bool(result.plaque), result.phase) == ("ok", False, "unknown")
        assert result.stretch_mm >= 10
        cald, cimt = (true_mm(still, result.x, name) for name in ("cald", "cimt"))
        assert result.cimt_low_mm < cimt < result.cimt_high_mm
        errors.append([result.cald_mm - cald, result.cimt_mm - cimt])
    assert (np.abs(errors).mean(0) < [0.06, 0.045]).all()


def test_without_calibration_there_are_no_millimetres(still, reference):
    result = measure(still.image)
    assert (result.cald_mm, result.cimt_mm, result.max_thickness_mm, result.mm_per_px, result.plaque) == (None,) * 5
    assert result.cimt_px == pytest.approx(reference.cimt_px, abs=0.3)


@pytest.mark.parametrize("change", ["mirror", "margin", "jpeg", 0.7, 1.5])
def test_the_same_stretch_gives_the_same_cimt(still, change):
    image, columns, spacing = still.image, np.array([120, 340]), MM_PER_PX
    before = measure(image, mm_per_px=spacing, columns=columns.tolist())
    assert before.x[[0, -1]].tolist() == columns.tolist()
    if change == "mirror":
        image, columns = image[:, ::-1], image.shape[1] - 1 - columns[::-1]
    elif change == "margin":
        image, columns = np.pad(image, 130), columns + 130
    elif change == "jpeg":
        image = compress(image, 75)
    else:
        image, columns, spacing = (
            cv2.resize(image, None, fx=change, fy=change),
            (columns * change).round(),
            spacing / change,
        )
    assert measure(image, mm_per_px=spacing, columns=columns.tolist()).cimt_mm == pytest.approx(
        before.cimt_mm, abs=0.03
    )


def test_the_vein_is_not_taken_for_the_artery():
    for seed in range(5):
        with_vein = scene(vein=True, depth=16.0)
        still = replace(with_vein, vessel=replace(with_vein.vessel, seed=seed)).still(np.random.default_rng(seed))
        result = measure(still.image)
        assert np.abs(result.walls[0, 1] - np.interp(result.x, np.arange(500), still.walls[1])).mean() < 3


def test_roi_chooses_between_two_arteries(still, reference):
    both = np.vstack([still.image, still_of(cimt=1.1).image])
    top, bottom = (measure(both, mm_per_px=MM_PER_PX, roi=(0, y, 500, 433)) for y in (0, 433))
    assert top.cimt_mm == pytest.approx(reference.cimt_mm, abs=0.01)
    assert bottom.cimt_mm == pytest.approx(1.1, abs=0.12)
    assert bottom.walls.min() > 433


def test_plaque_is_flagged_kept_whole_and_left_out_of_cimt(reference):
    still = still_of(plaque_height=1.4, plaque_x=1.0, plaque_width=2.0)
    result = measure(still.image, mm_per_px=MM_PER_PX)
    assert result.plaque is True
    assert result.max_thickness_mm == pytest.approx((still.walls[2] - still.walls[1]).max() * MM_PER_PX, abs=0.15)
    assert result.cimt_mm == pytest.approx(reference.cimt_mm, abs=0.07)


def test_an_invisible_intima_gives_partial_and_no_cimt(still):
    result = measure(without_intima(still), mm_per_px=MM_PER_PX)
    assert (result.status, result.cimt_mm, result.plaque) == ("partial", None, None)
    assert "intima" in result.reason
    assert result.cald_mm > 5


def test_the_interval_of_a_guessed_intima_covers_the_truth_or_cald_is_withheld():
    covered, withheld, rng = [], 0, np.random.default_rng(0)
    while len(covered) < 30:
        still = Scene.draw(rng, SimSettings(dropout=1)).still(rng)
        if (result := measure(still.image, mm_per_px=still.mm_per_px)).status == "partial" and result.cald_mm:
            covered.append(result.cald_low_mm < true_mm(still, result.x, "cald") < result.cald_high_mm)
        elif result.status == "partial":
            withheld += 1
            assert (bool(result.iad_mm), "either wall" in result.reason, result.cald_low_mm) == (True, True, None)
            assert np.isnan(result.per_frame["cald_px"]).all()
    assert (np.mean(covered) >= 0.9, withheld > 0) == (True, True)


def coloured(still, with_flow):
    image, rows = np.dstack([still.image] * 3), np.arange(len(still.image))[:, None]
    if with_flow:
        image[(rows > still.walls[0]) & (rows < still.walls[1] + 3)] = (200, 30, 20)
    else:
        for wall in still.walls[1:]:
            image[wall.round().astype(int), np.arange(len(wall))] = 255
    return image


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda still: scene().still(np.random.default_rng(1), artery=False).image, "no common carotid"),
        (lambda still: still.image * 0, "no common carotid"),
        (lambda still: np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8), "no common carotid"),
        (lambda still: still.image[:9, :9], "too small"),
        (lambda still: coloured(still, with_flow=True), "colour"),
        (lambda still: coloured(still, with_flow=False), "calipers"),
        (lambda still: still.image[::-1], "upside down"),
    ],
)
def test_refusals_name_their_cause(still, make, cause):
    result = measure(make(still), mm_per_px=MM_PER_PX)
    assert (result.status, result.cald_px, result.cimt_px) == ("refused", None, None)
    assert cause in result.reason


@pytest.mark.parametrize("spacing", [0.006, 0.6])
def test_an_impossible_size_blames_the_calibration(still, spacing):
    result = measure(still.image, mm_per_px=spacing)
    assert (result.status, "calibration" in result.reason) == ("refused", True)


def test_a_loop_gives_end_diastole_and_rests_on_no_bad_frame(loop):
    result = measure(np.stack([frame.image for frame in loop]), mm_per_px=MM_PER_PX, fps=30)
    assert np.flatnonzero(result.per_frame["status"] == "refused").tolist() == [45]
    assert np.flatnonzero(result.per_frame["doubtful"]).tolist() == [20, 21]
    assert (result.phase, result.frames, result.beats) == ("end-diastole", 75, 2)
    assert result.heart_rate_bpm == pytest.approx(70, abs=1)
    assert result.distension_mm == pytest.approx(0.5, abs=0.04)
    assert result.cald_mm == pytest.approx(min(true_mm(frame, result.x, "cald") for frame in loop[:40]), abs=0.07)


def test_missing_beats_or_times_leave_their_cells_empty_and_say_why(loop):
    images = np.stack([frame.image for frame in loop])
    untimed, short = (
        measure(images, mm_per_px=MM_PER_PX),
        measure(images[:18], fps=30, systolic_mmhg=120, diastolic_mmhg=80),
    )
    assert (untimed.heart_rate_bpm, "no frame times" in untimed.note) == (None, True)
    assert untimed.distension_mm == pytest.approx(0.5, abs=0.04)
    assert (short.phase, short.strain, short.beta_stiffness, "no whole beat" in short.note) == (
        "unknown",
        None,
        None,
        True,
    )


def test_a_drifting_artery_is_followed():
    stills = loop_stills(frames=140, drift_mm_per_s=1.2)
    result = measure(np.stack([still.image for still in stills]), mm_per_px=MM_PER_PX)
    truth = [np.interp(result.x, np.arange(500), still.walls[1]) for still in stills]
    assert np.abs(result.walls[:, 1] - truth).mean(1).max() < 1.5


def test_a_vein_with_no_artery_is_refused():
    settings = SimSettings(lone_vein=1)
    stills = [Scene.draw(rng, settings).still(rng, artery=False) for rng in np.random.default_rng(8).spawn(40)]
    assert sum(measure(still.image, mm_per_px=still.mm_per_px).status == "refused" for still in stills) >= 38


def test_measuring_never_imports_ray():
    code = (
        "import sys, numpy, carotid_marl.study.batch; carotid_marl.measure(numpy.zeros((99, 99))); print(*sys.modules)"
    )
    assert "ray" not in run(sys.executable, "-c", code).stdout.split()
