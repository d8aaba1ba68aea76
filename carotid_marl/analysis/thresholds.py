"""Every limit that decides a status or a value. A results folder keeps the ones that it was made with."""

from carotid_marl.settings import Settings

TYPICAL_LUMEN_MM = 5.5  # Scales the limits on scans with no believable calibration, and never a value.


class Thresholds(Settings):
    # Plaque, by the Mannheim consensus (Touboul et al. 2012).
    plaque_thickness_mm: float = 1.5
    plaque_bulge_mm: float = 0.5
    plaque_bulge_share: float = 0.5  # Of the wall around it.
    # Our own, for what the consensus leaves open.
    cut_off_bulge_share: float = 1.0  # For a bulge whose other side is out of sight.
    min_plaque_mm: float = 0.9  # Healthy walls vary by half their thickness, and an echo's width adds to that.
    min_cut_off_plaque_mm: float = 1.25
    encroaching_share: float = 0.07  # Of the lumen. A bulge that reaches this far into it counts on a less sure wall,
    encroaching_spreads: float = 2.0  # if it stands out by this many times the wall's spread.
    plaque_shoulder_share: float = 0.1  # A plaque ends where the wall is this close to the wall around it.
    plaque_free_seen_share: float = 0.7  # Of each wall, before it is called free of plaque.
    plaque_free_gap_mm: float = 2.5  # The longest unseen piece inside such a wall.

    # What a common carotid can measure.
    possible_cald_mm: tuple[float, float] = (3.0, 12.0)
    possible_cimt_mm: tuple[float, float] = (0.2, 2.0)
    possible_cimt_per_cald: float = 0.45
    min_cimt_px: float = 2.5
    min_lumen_px: float = 24
    lumen_change_share: float = 0.3  # Within a loop. A pulse stays well under it; another vessel does not.

    # The stretch. The consensus asks for 10 mm.
    stretch_mm: float = 10.0
    min_cimt_stretch_mm: float = 7.0
    min_cald_stretch_mm: float = 4.0
    min_clear_share: float = 0.5  # Of a stretch. Scraps of wall far apart do not add up to a value.
    mannheim_gap_mm: float = 5.0  # From the stretch to the bulb. The ASE's (Stein et al. 2008) ends at the bulb.
    protocol_clear_share: float = 0.9  # Of a stretch that is placed by the bulb.
    bulb_widening_share: float = 0.1  # Where the locator sees a bulb,
    bulb_widening_share_alone: float = 0.2  # and where it does not.

    # When the model counts as seeing a wall. Spreads are shares of the lumen.
    seen_probability: tuple[float, float, float] = (0.25, 0.5, 0.5)  # A faint near wall is judged by its spread.
    lumen_spread: float = 0.06  # Beyond it the artery is not seen.
    guessed_lumen_spread: float = 0.02  # Where NW and LI are both beyond it, CALD is withheld.
    far_wall_spread: float = 0.014  # Beyond this and the next together there is no CIMT, and no plaque.
    far_wall_spread_per_thickness: float = 0.06
    near_wall_spread: float = 0.025  # Beyond it the near wall's thickness is unknown, and so is IAD.
    point_tolerance: float = 1.4  # Single points and frames may exceed the limits on spread by this factor.
    double_line_dip: float = 0.55  # How far the rise in brightness must pause between the intima and the adventitia.

    # The frames of a loop.
    min_frame_share: float = 0.25  # Fewer sightings of the artery may be chance,
    enough_frames: int = 15  # unless there are this many.
    doubt_quantile: float = 0.3  # Stays among the good frames until most of a loop is bad.
    doubt_factor: float = 1.4
    min_intima_share: float = 1 / 3

    # What splits a loop. Changes are shares of the lumen, between the seconds before and those after.
    freeze_s: float = 0.5
    sudden_likeness: float = 0.8  # Two frames that are less alike show another view.
    sudden_change_share: float = 0.06  # Where the picture jumps, or was lost for a while.
    gradual_change_share: float = 0.12

    # The pulse.
    possible_bpm: tuple[float, float] = (30, 220)
    min_strain: float = 0.015
    min_upstroke_to_noise: float = 6.0
    longest_upstroke_s: float = 0.45
    irregular_share: float = 0.2  # By which a beat's length may differ from the one before.

    # What asks for a look.
    look_at_uncertainty: float = 0.012  # Of the lumen.
    look_at_untrusted_share: float = 0.25

    def bulb_gap_mm(self, protocol: str) -> float:
        return self.mannheim_gap_mm if protocol == "mannheim" else 0


DEFAULT_THRESHOLDS = Thresholds()
