"""What a scan's review amounts to, and why a person should look at it."""

from carotid_marl.analysis.corrections import WHOLE_SCAN, Corrections, HeldVerdicts, StandingWalls
from carotid_marl.analysis.summary import Summary
from carotid_marl.analysis.thresholds import Thresholds


def review_mark(corrections: Corrections, verdicts: HeldVerdicts) -> str:
    edited = corrections.edited or verdicts.rejected - {WHOLE_SCAN}
    if WHOLE_SCAN in verdicts.accepted | verdicts.rejected:
        verdict: str = corrections.verdicts[WHOLE_SCAN].kind
    else:
        verdict = (
            "outdated" if verdicts.outdated - verdicts.rejected else "checked" * bool(verdicts.accepted and not edited)
        )
    return f"{'edited' * bool(edited)} {verdict}".strip()


def reasons_to_look(
    summary: Summary,
    own: list[str],
    walls: StandingWalls,
    corrections: Corrections,
    verdicts: HeldVerdicts,
    limits: Thresholds,
) -> str:
    """`own` holds what measuring itself flagged. A verdict on the walls that stand settles it all."""
    if WHOLE_SCAN in (verdicts.accepted | verdicts.rejected) - verdicts.outdated:
        return ""
    outdated = sorted({corrections.verdicts[frame].kind for frame in verdicts.outdated})
    uncertain = (summary.uncertainty or 0) > limits.look_at_uncertainty * (summary.cald_px or float("inf"))
    untrusted = 1 - (summary.trusted_frames or 0) / (summary.frames or 1) > limits.look_at_untrusted_share
    aside = any(frame >= len(walls.drawn) or not walls.drawn[frame, wall].any() for frame, wall in corrections.walls)
    reasons = [
        *(f"the walls have changed since they were {kind}" for kind in outdated),
        "a corrected wall lies outside the stretch" * aside,
        summary.status * (summary.status != "ok"),
        *own,
        "uncertain walls" * (uncertain and summary.status == "ok"),
        "many doubtful frames"
        * (untrusted and summary.status == "ok" and not (summary.review or summary.steady_frames)),
        "irregular rhythm" * bool(summary.irregular_rhythm),
        "plaque" * bool(summary.plaque),
    ]
    return "; ".join(filter(None, reasons))
