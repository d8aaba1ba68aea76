from dataclasses import replace

import numpy as np
import pytest

from carotid_marl.analysis.geometry import gap
from carotid_marl.data.crop import COLUMNS, Crop
from carotid_marl.data.examples import CropSettings, simulated_example
from carotid_marl.data.simulator.ranges import CLEAR, SimSettings
from tests.helpers import cli, loop_stills, read_csv, scene


def test_a_seed_fixes_the_example():
    first, again, other = (
        simulated_example(np.random.default_rng(s), SimSettings(), CropSettings()) for s in (1, 1, 2)
    )
    assert np.array_equal(first.image, again.image)
    assert not np.array_equal(first.image, other.image)


def test_labels_lie_on_the_edges_of_the_echoes():
    rng, profiles = np.random.default_rng(0), []
    for _ in range(30):
        example = simulated_example(rng, CLEAR, CropSettings(no_artery=0, calipers=0))
        rows = np.nan_to_num(example.rows, nan=130)[..., None].round().astype(int) + np.arange(-3, 4)
        profiles.append(example.image[rows, COLUMNS.round().astype(int)[:, None]].mean(1))
    slope = np.gradient(np.mean(profiles, 0), axis=1) * [[-1], [1], [1]]
    assert np.abs(slope.argmax(1) - 3).max() <= 1


def test_a_loop_distends_by_the_amount_asked_for():
    diameters = [(s.walls[1] - s.walls[0]).mean() * s.mm_per_px for s in loop_stills(frames=26, distension_mm=0.4)]
    assert np.ptp(diameters) == pytest.approx(0.4, abs=0.015)


@pytest.mark.parametrize("seed", range(10))
def test_gap_is_at_right_angles_at_any_tilt_and_pixel_shape(seed):
    tilt, aspect, distance = np.random.default_rng(seed).uniform([-0.5, 0.5, 5], [0.5, 2, 100])
    x = np.linspace(0, 200, 25)
    upper = np.tan(tilt) * x * aspect
    assert gap(x, upper, upper + distance / np.cos(tilt), aspect) == pytest.approx(distance)


def test_a_crop_maps_rows_back_to_the_pixels_it_shows():
    x = Crop.columns_between(40, 300)
    crop = Crop(x, 150 + 0.2 * x, 0.8)
    cut = crop.cut(np.tile(np.arange(400, dtype=np.float32)[:, None], 400))
    shown = np.interp(COLUMNS, np.arange(256), cut[77])
    assert crop.to_source(np.full(25, 77.0)) == pytest.approx(shown, abs=0.04)


def test_gain_changes_the_picture_and_not_the_walls():
    base = scene()
    darker = replace(base, scanner=replace(base.scanner, gain_db=base.scanner.gain_db - 10))
    first, second = (each.still(np.random.default_rng(0)) for each in (base, darker))
    assert second.image.mean() < first.image.mean() - 10
    assert np.array_equal(first.walls, second.walls)


def test_simulate_writes_labelled_loops_and_never_overwrites(tmp_path):
    assert cli("simulate", "--out", tmp_path, "--count", 2, "--frames", 3) == 0
    assert len({(row["source"], row["frame"]) for row in read_csv(tmp_path / "labels.csv")}) == 6
    assert cli("check-data", tmp_path) == 0
    assert cli("simulate", "--out", tmp_path) == 2
