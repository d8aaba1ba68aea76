import numpy as np
import pytest

from carotid_marl.analysis.doubt import doubtful_frames
from carotid_marl.analysis.plaque import encroaching, plaque_columns, seen_enough
from carotid_marl.analysis.pulse import find_beats
from carotid_marl.analysis.stiffness import stiffness
from carotid_marl.analysis.thresholds import DEFAULT_THRESHOLDS as LIMITS
from carotid_marl.analysis.waveform import anchored_waveform
from carotid_marl.data.simulator.cine_loop import pulse_wave


@pytest.mark.parametrize("seed", range(60))
def test_beats_are_found_at_any_rate_and_offset_with_drift_noise_and_gaps(seed):
    rng = np.random.default_rng(seed)
    bpm, fps, offset, duration = rng.uniform([45, 25, 0, 3.2], [120, 100, 1, 9])
    t = np.arange(0, duration, 1 / fps) + rng.uniform(0, 0.2 / fps, int(np.ceil(duration * fps)))
    wave = pulse_wave(t * bpm / 60 + offset)
    diameter = 100 + 8 * wave + rng.normal(0, 0.15, len(t)) + 0.8 * np.sin(t * 1.5)
    diameter[rng.random(len(t)) < 0.05] = np.nan
    beats = find_beats(diameter, t)
    assert 60 / np.nanmean([beat.length_s for beat in beats]) == pytest.approx(bpm, rel=0.025)
    assert wave[[beat.foot for beat in beats if not beat.left_out]].mean() < 0.08
    assert wave[[beat.peak for beat in beats if not beat.left_out]].mean() > 0.88


@pytest.mark.parametrize("seed", range(20))
def test_noise_drift_and_part_of_a_beat_are_no_pulse(seed):
    rng, t = np.random.default_rng(seed), np.arange(200) / 30
    noise = 100 + rng.normal(0, 0.6, len(t))
    assert find_beats(noise, t) == []
    assert find_beats(noise + 3 * t, t) == []
    assert find_beats(100 + 8 * pulse_wave(t[:28] + rng.random()), t[:28]) == []


def test_a_long_gap_does_not_slow_the_heart_rate():
    t = np.arange(240) / 30
    diameter = 100 + 8 * pulse_wave(t + 0.5)
    diameter[70:130] = np.nan
    assert np.nanmean([beat.length_s for beat in find_beats(diameter, t)]) == pytest.approx(1, abs=0.01)


def test_stiffness_against_values_worked_out_on_paper():
    # 6.0 to 6.6 mm, for a pulse pressure of 40 mmHg = 5.333 kPa.
    assert list(stiffness(0.1, 6.0, 120, 80).values()) == pytest.approx(
        [0.039378, 1.1134, 53.33, 4.0547, 4.8946], rel=1e-3
    )


def test_doubt_is_relative_to_the_loop_and_a_reviewer_overrules_it():
    status, uncertainty = np.array(["ok"] * 5 + ["partial", "refused"]), np.array([1, 1.1, 0.9, 3, 3, 1, np.nan])
    vouched = np.arange(7) == 4
    assert np.flatnonzero(doubtful_frames(status, uncertainty, vouched)).tolist() == [3, 5]


def test_tracing_one_frames_intima_leaves_the_other_partial_frames_trusted():
    status = np.array(["partial"] * 9 + ["ok"])
    assert not doubtful_frames(status, np.ones(10), vouched=status == "ok").any()


X = np.arange(50.0)
BULGE = np.exp(-0.5 * ((X - 25) / 3) ** 2)


@pytest.mark.parametrize(
    ("thickness_mm", "expected"),
    [
        (0.6 + 0.25 * BULGE, False),
        (0.6 + 0.35 * BULGE, True),
        (1.6 + 0 * X, True),
        (0.5 + X / 110, False),
        (1.2 + 0.2 * BULGE, False),
    ],
)
def test_mannheim_criteria(thickness_mm, expected):
    everywhere = np.ones(50, bool)
    assert plaque_columns(thickness_mm / 0.06, everywhere, everywhere, 0.06, 100, LIMITS).any() == expected


@pytest.mark.parametrize(("unseen", "expected"), [(np.r_[:5, 20:23], True), (np.r_[20:26], False), (np.r_[:20], False)])
def test_only_wall_that_was_seen_rules_plaque_out(unseen, expected):
    assert seen_enough(~np.isin(X, unseen), 0.6, LIMITS) == expected


@pytest.mark.parametrize(("inwards", "spread", "expected"), [(1, 4, True), (1, 12, False), (0.2, 4, False)])
def test_on_an_unsure_wall_only_a_sure_bulge_into_the_lumen_counts(inwards, spread, expected):
    found = encroaching(X, X / 5 + 20 * inwards * BULGE, 10 + 20 * BULGE, spread + 0 * X, 100, LIMITS)
    assert found.any() == expected


@pytest.mark.parametrize("drift", [-0.1, 0.1])
def test_drift_and_a_blurred_frame_stay_out_of_the_waveform(drift):
    t = np.arange(120) / 30
    truth, tracked = 100 + 8 * pulse_wave(t + 0.7), 7 * pulse_wave(t + 0.7) + drift * np.arange(120)
    tracked[30] -= 3
    lumen, gain = anchored_waveform(t, np.where(t == 1, np.nan, truth), np.diff(tracked, prepend=np.nan))
    assert (lumen, gain) == (pytest.approx(truth, abs=0.4), pytest.approx(8 / 7, abs=0.03))


@pytest.mark.parametrize("fps", [12, 50])
@pytest.mark.parametrize("gain", [1.05, 1.5])
def test_a_straying_tracker_does_not_hide_how_much_the_wall_thins(fps, gain):
    t, rng, found = np.arange(5 * fps) / fps, np.random.default_rng(0), []
    for _ in range(10):
        steps = np.diff(6 / gain * pulse_wave(t), prepend=np.nan) + rng.normal(0, 0.4 / fps**0.5, len(t))
        placed = 100 + 6 * pulse_wave(t) + rng.normal(0, 0.5, len(t)) + 8 * (rng.random(len(t)) < 0.03)
        found.append(anchored_waveform(t, placed, steps).lumen_gain)
    assert np.mean(found) == pytest.approx(gain, rel=0.08)


def test_echoes_that_were_lost_or_misled_give_no_movement_of_the_adventitias():
    t = np.arange(120) / 30
    placed, astray = 100 + 6 * pulse_wave(t), np.random.default_rng(0).normal(0, 6, len(t))
    for steps in (astray, t * np.nan):
        assert np.isnan(anchored_waveform(t, placed, steps).lumen_gain)


def test_a_slow_probe_does_not_read_distension_low():
    t = np.arange(50) / 10
    loops = (
        find_beats(100 + 8 * pulse_wave(rate * t + 0.5), t, np.full(len(t), 0.1))
        for rate in np.linspace(0.85, 1.25, 15)
    )
    assert np.mean([beat.distension_px for beats in loops for beat in beats]) == pytest.approx(8, rel=0.015)


def test_echoes_that_move_while_the_walls_do_not_are_no_pulse():
    t = np.arange(120) / 30
    placed = 100 + np.random.default_rng(0).normal(0, 0.3, len(t))
    assert find_beats(anchored_waveform(t, placed, np.diff(5 * pulse_wave(t), prepend=np.nan)).lumen_px, t) == []
