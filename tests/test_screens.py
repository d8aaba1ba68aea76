"""Stills as clinics keep them: marks, text, window borders, panels and rulers."""

import cv2
import numpy as np
import pytest
from PIL import Image

from carotid_marl import measure
from carotid_marl.data.simulator.screen import compress
from carotid_marl.tracing.ruler import find_ruler
from tests.helpers import MM_PER_PX, by_name, cli, read_csv, save_png, still_of, with_ruler


def marked(still):
    image = still.image.copy()
    for wall in still.walls[1:]:
        for grey, weight in ((0, 3), (230, 1)):
            cv2.drawMarker(image, (250, round(wall[250])), grey, cv2.MARKER_CROSS, 13, weight)
    cv2.putText(image, "LCCA", (20, round(still.walls[:2, 20].mean())), 0, 0.5, 255)
    cv2.line(image, (470, 0), (478, 432), 255)
    return image


@pytest.mark.parametrize("columns", [None, (150, 350)])
def test_calipers_a_label_and_a_gain_curve_are_measured_around(still, columns):
    clean, result = (measure(image, mm_per_px=MM_PER_PX, columns=columns) for image in (still.image, marked(still)))
    assert (result.status, result.cimt_mm) == ("ok", pytest.approx(clean.cimt_mm, abs=0.03))
    assert not result.used[np.abs(result.x - 250) < 5].any()


@pytest.mark.parametrize("place", [-0.2, 0.5, 1.35])
def test_text_near_the_artery_stays_out_of_saved_pictures(still, reference, tmp_path, place):
    image, (nw, li) = still.image // 2, still.walls[:2, 250]
    cv2.putText(
        image, "PLACEHOLDER 01.02.1960", (int(reference.x[0]), int(nw + place * (li - nw))), 0, 0.45, 255, 1, 16
    )
    cli("measure", save_png(tmp_path / "a.png", image), "--out", tmp_path / "out")
    assert cli("figure", tmp_path / "out", tmp_path / "a.png", "--out", tmp_path / "figure.pdf") == 0
    (overlay,) = (tmp_path / "out" / "overlays").iterdir()
    assert np.array(Image.open(overlay)).min(-1).max() < 175


def test_a_mirror_changes_neither_the_stretch_nor_the_values(still, reference):
    mirrored = measure(still.image[:, ::-1], mm_per_px=MM_PER_PX)
    assert mirrored.x[::-1] == pytest.approx(499 - reference.x, abs=0.1)
    assert [mirrored.cimt_px, mirrored.cald_px] == pytest.approx([reference.cimt_px, reference.cald_px], abs=0.01)


def test_a_screenshot_measures_like_its_picture(still, reference):
    screen = np.full((1080, 1920), 236, np.uint8)
    screen[:40], screen[90:1030, 270:1900] = 90, 0
    screen[200:633, 600:1100] = still.image
    assert measure(screen, mm_per_px=MM_PER_PX).cimt_mm == pytest.approx(reference.cimt_mm, abs=0.02)


@pytest.mark.parametrize("margin", [0, 30])
def test_two_panels_are_never_settled_silently(still, margin):
    both = np.hstack([still.image, np.zeros((433, margin), np.uint8), still_of(cimt=1.1, depth=16.0).image])
    result = measure(both, mm_per_px=MM_PER_PX)
    assert ("choose another panel with --roi" in result.note, "panel" in result.look_at) == (True, True)


def test_a_near_wall_plaque_is_found_and_listed(tmp_path):
    still = still_of(near_plaque_height=1.4, near_plaque_x=2.0)
    cli("measure", save_png(tmp_path / "a.png", still.image), "--out", tmp_path / "out", "--mm-per-px", MM_PER_PX)
    (plaque,), thickness = read_csv(tmp_path / "out" / "plaques.csv"), still.walls[0] - still.near_adventitia
    assert (by_name(tmp_path / "out")["a.png"]["plaque"], plaque["wall"]) == ("true", "near")
    assert float(plaque["x0"]) < thickness.argmax() < float(plaque["x1"])
    assert float(plaque["thickness_mm"]) == pytest.approx(thickness.max() * MM_PER_PX, abs=0.3)


def test_iad_runs_from_adventitia_to_adventitia(still, reference):
    rows = np.interp(reference.x, np.arange(500), still.walls[2] - still.near_adventitia)
    assert (reference.iad_mm, reference.plaque) == (pytest.approx(rows.mean() * MM_PER_PX, abs=0.1), False)


@pytest.mark.parametrize("seed", range(20))
def test_a_ruler_is_read_on_tissue_or_beside_it_with_a_tick_missing(still, seed):
    rng = np.random.default_rng(seed)
    pitch, column = rng.uniform(30, 70), rng.choice([8, 480, 520])
    image = with_ruler(np.pad(still.image // 2, ((0, 0), (0, 40))), pitch, column, missing=rng.integers(1, 5))
    assert find_ruler(compress(image, 92) if seed % 2 else image).pitch == pytest.approx(pitch, rel=0.006)


def test_no_ruler_is_seen_in_tissue_text_or_two_rulers_that_differ(still):
    text = np.zeros((433, 300), np.uint8)
    for row in range(20, 420, 22):
        cv2.putText(text, "TEST FILE 17", (10, row), 0, 0.5, 255)
    two = with_ruler(with_ruler(np.zeros((433, 300), np.uint8), 40, 10), 55, 250)
    assert [find_ruler(image) for image in (still.image, text, two)] == [None] * 3


def test_the_ruler_calibrates_only_what_has_no_spacing_and_says_when_it_cannot(still, reference):
    image = with_ruler(np.pad(still.image, ((0, 0), (0, 40))), 5 / MM_PER_PX, 520)
    read, unread = (measure(each, ruler_mm=5) for each in (image, still.image))
    assert (read.calibration_source, read.cimt_mm) == ("screen-ruler", pytest.approx(reference.cimt_mm, abs=0.01))
    assert (unread.mm_per_px, unread.calibration_source, "no ruler" in unread.note) == (None, "", True)
    assert measure(image, ruler_mm=5, mm_per_px=0.07).mm_per_px == 0.07
