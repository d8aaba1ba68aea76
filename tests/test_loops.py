"""Loops from a hand-held probe, and loops in which something happens."""

import cv2
import numpy as np
import pytest

from carotid_marl import measure
from tests.helpers import MM_PER_PX, loop_stills, scene

FPS = 15


def frames_of(**changes):
    return np.stack([still.image for still in loop_stills(**{"fps": FPS, "frames": 75} | changes)])


def measured(frames, fps=FPS):
    return measure(np.asarray(frames), mm_per_px=MM_PER_PX, fps=fps, systolic_mmhg=120, diastolic_mmhg=80)


@pytest.fixture(scope="module")
def steady():
    return frames_of()


@pytest.fixture(scope="module")
def plain(steady):
    return measured(steady)


def test_a_steady_loop_has_intervals_and_stiffness_by_both_diameters(plain):
    assert (plain.heart_rate_bpm, plain.irregular_rhythm, plain.look_at) == (pytest.approx(70, abs=1), False, "")
    assert 0.44 < plain.distension_low_mm < plain.distension_mm < plain.distension_high_mm < 0.56
    assert plain.beta_stiffness_low < plain.beta_stiffness < plain.beta_stiffness_high
    assert plain.iad_strain == pytest.approx(0.5 / plain.iad_mm, rel=0.08)
    assert [beat["foot_frame"] for beat in plain.per_beat if beat["used"]] == list(plain.end_diastolic_frames)


def test_a_slow_shaking_probe_with_a_fading_intima():
    troubles = {"tremor_mm": 0.12, "breathing_mm": 0.6, "intima_fading_db": 25, "wall_thinning": 0.06, "repeats": 2}
    result = measured(frames_of(fps=20, frames=100, **troubles), 20)
    assert (result.beats, result.heart_rate_bpm) == (5, pytest.approx(70, abs=2))
    assert result.distension_mm == pytest.approx(0.5, rel=0.08)


def test_a_pulseless_picture_with_repeated_frames_has_no_pulse():
    result = measured(frames_of(distension_mm=0, fps=60, frames=200, repeats=4, tremor_mm=0.15), 60)
    assert (result.status, result.heart_rate_bpm, result.pulse_wave_velocity_m_per_s) == ("ok", None, None)


def test_short_and_long_beats_in_turn_all_count_and_are_flagged():
    result = measured(frames_of(beat_lengths=(0.65, 1.35), frames=90))
    assert (result.heart_rate_bpm, "irregular" in result.look_at) == (pytest.approx(70, abs=2), True)


@pytest.mark.parametrize("change", ["depth", "vessel"])
def test_only_the_longer_of_two_views_counts(steady, plain, change):
    if change == "depth":
        matrix = cv2.getRotationMatrix2D((250, 216), 0, 0.85)
        other = [cv2.warpAffine(frame, matrix, (500, 433)) for frame in steady[:35]]
    else:
        other = frames_of(scene=scene(lumen=7.6, cimt=1.0, depth=15.0, seed=3), frames=35, heart_rate_bpm=95)
    result = measured([*other, *steady])
    assert (result.steady_frames, "not steady" in result.look_at) == ((35, 109), True)
    assert result.cald_mm == pytest.approx(plain.cald_mm, abs=0.06)
    assert (result.cimt_mm, result.heart_rate_bpm) == (pytest.approx(plain.cimt_mm, abs=0.04), pytest.approx(70, abs=2))


def test_a_picture_frozen_in_systole_does_not_count(steady, plain):
    last = plain.peak_systolic_frames[2]
    result = measured([*steady[:last], *[steady[last]] * 80])
    assert (result.cald_mm, result.beats, "frozen" in result.note) == (pytest.approx(plain.cald_mm, abs=0.05), 2, True)


def test_a_lifted_probe_leaves_a_gap_and_costs_only_its_beats():
    result = measured(frames_of(frames=50, lifted=frozenset(range(22, 35))))
    assert np.isnan(result.per_frame["waveform_mm"][22:35]).all()
    assert (result.beats, result.heart_rate_bpm) == (1, pytest.approx(70, abs=2))
    assert [beat["reason"] for beat in result.per_beat] == ["", "frames are missing"]
