"""Where the stretch goes: around what is unclear, and by the bulb."""

import numpy as np
import pytest

from carotid_marl import measure
from carotid_marl.analysis.bulb import find_bulb
from carotid_marl.analysis.double_line import DEPTHS, double_line_dip
from carotid_marl.analysis.record import WholeArtery
from carotid_marl.analysis.stretch import WallVisibility, choose_stretch
from carotid_marl.analysis.thresholds import DEFAULT_THRESHOLDS as LIMITS
from tests.helpers import MM_PER_PX, still_of

X = np.linspace(0, 600, 60)
ADVENTITIA = 200 / (1 + np.exp(-8 * (DEPTHS - 1.1)))
DOUBLE_LINE = ADVENTITIA + 70 * np.exp(-(((DEPTHS - 0.25) / 0.2) ** 2))


def stretch_with_intima_at(points, columns=None, profile=DOUBLE_LINE):
    intima, nowhere = np.isin(np.arange(len(X)), points), X < 0
    artery = WholeArtery(X, np.ones_like(X) * [[100], [200], [212], [88]], np.stack([intima, ~nowhere]), ~nowhere)
    visible = WallVisibility(
        ~nowhere,
        intima,
        nowhere,
        nowhere,
        X * 0 + 0.5,
        np.tile(profile, (len(X), 1)),
        [X * 0] * 2,
    )
    return choose_stretch(artery, visible, 1, 0.06, columns, None, LIMITS)


@pytest.mark.parametrize("columns", [None, (0, 600)])
@pytest.mark.parametrize(("second_piece", "cause"), [(14, ""), (50, "intima")])
def test_scraps_of_intima_far_apart_give_no_cimt(second_piece, cause, columns):
    assert stretch_with_intima_at(np.r_[:8, second_piece : second_piece + 8], columns).no_cimt == cause


def test_a_far_scrap_does_not_spoil_a_good_piece_of_intima():
    stretch = stretch_with_intima_at(np.r_[:14, 50:55])
    assert (stretch.no_cimt, stretch.first, stretch.last) == ("", 0, pytest.approx(132, abs=2))


def test_one_edge_is_no_double_line():
    assert double_line_dip(ADVENTITIA[None]) < 0.05
    assert stretch_with_intima_at(np.r_[:60], profile=ADVENTITIA).no_cimt == "single-line"


@pytest.mark.parametrize("seed", range(20))
def test_the_bulb_starts_where_the_walls_part_and_a_taper_is_none(seed):
    rng = np.random.default_rng(seed)
    start, side, noise = rng.uniform(300, 480), rng.choice([1, -1]), rng.normal(0, 0.8, len(X))
    diameter = 120 + 45 * np.sin(np.pi / 2 * ((X - start) / 130).clip(0, 1)) ** 2 + noise
    bulb = find_bulb(X, diameter[::side], (start + 40 < X)[::side], 100, LIMITS)
    assert (bulb.side, bulb.x) == (side, pytest.approx(start if side > 0 else 600 - start, abs=30))
    assert find_bulb(X, (120 + X / 50 + noise)[::side], X < 0, 100, LIMITS) is None


@pytest.fixture(scope="module")
def with_bulb():
    return still_of(bulb_x=5.0)


@pytest.mark.parametrize(("protocol", "gap"), [("mannheim", 5), ("ase", 0)])
@pytest.mark.parametrize("side", [1, -1])
def test_a_protocol_measures_10_mm_at_its_distance_from_the_bulb(with_bulb, protocol, gap, side):
    result = measure(with_bulb.image[:, ::side], mm_per_px=MM_PER_PX, protocol=protocol)
    assert result.bulb_x == pytest.approx(np.flatnonzero(with_bulb.in_bulb[::side])[min(side, 0)], abs=2.5 / MM_PER_PX)
    assert (result.protocol, result.note) == (protocol, "")
    assert [result.bulb_gap_mm, result.stretch_mm] == pytest.approx([gap, 10], abs=0.3)
    assert np.sign(result.bulb_x - result.x.mean()) == side
    assert result.cimt_mm < result.cimt_max_mm <= result.max_thickness_mm


def test_the_note_says_when_the_stretch_moved_or_there_is_no_bulb(with_bulb, reference):
    narrow = measure(with_bulb.image[:, 140:], mm_per_px=MM_PER_PX)
    assert ("had to move" in narrow.note, 0 <= narrow.bulb_gap_mm < 4.4) == (True, True)
    assert (reference.bulb_x, reference.protocol, "bulb is not in view" in reference.note) == (None, "clearest", True)
    clearest = measure(with_bulb.image, mm_per_px=MM_PER_PX, protocol="clearest")
    assert (clearest.stretch_x1 <= clearest.bulb_x, clearest.note) == (True, "")


def test_an_artery_that_leaves_the_plane_has_no_bulb():
    assert find_bulb(X, 120 - 30 * ((X - 380) / 60).clip(0, 1), X < 0, 100, LIMITS) is None
