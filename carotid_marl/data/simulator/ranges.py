"""The ranges that the simulator draws from."""

from typing import Annotated

from pydantic import AfterValidator, Field, PositiveFloat

from carotid_marl.settings import Settings


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("a range is [low, high]")
    return bounds


Range = Annotated[tuple[float, float], AfterValidator(_ordered)]
PositiveRange = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(_ordered)]
Chance = Annotated[float, Field(ge=0, le=1)]


class SimSettings(Settings):
    lumen_mm: PositiveRange = (3.4, 9.5)
    cimt_mm: PositiveRange = (0.38, 1.7)
    max_tilt_degrees: float = Field(default=27, ge=0, le=45)
    mm_per_px: PositiveRange = (0.03, 0.15)
    pulse_mm: PositiveRange = (0.1, 0.36)  # Axial width of the pulse at -6 dB.
    dynamic_range_db: PositiveRange = (34, 78)
    wall_brightness: Range = (0.42, 1.2)  # The far adventitia's place on the grey scale.
    intima_db: Range = (-25, -3)  # Against the far adventitia.
    ghost_echo_mm: float = Field(default=0, ge=0)  # A second pulse this far ahead of the first: a faulty probe.
    plaque: Chance = 0.2  # On the far wall.
    near_plaque: Chance = 0.12
    bulb: Chance = 0.2
    vein: Chance = 0.35
    lone_vein: Chance = 0  # Of the scenes with no artery, those with a vein along the image.
    shadow: Chance = 0.12
    dropout: Chance = 0.18  # The intima fades out over part or all of the wall.
    diffuse: Chance = 0.3  # The wall has no mirror echoes: its layers differ only in how much they scatter.
    side_lobes: Chance = 0.25  # Bright walls cast a haze sideways, into the lumen where they slope.
    gradual: Chance = 0.55  # The adventitia grows brighter for some way past its border, as most real ones do.
    dark_map: Chance = 0.35  # A steep grey map, which leaves blood black and the intima faint.
    oblique: Chance = 0.07  # The plane misses the axis, so the wall is one soft edge.
    clutter: Chance = 0.3
    blur: Chance = 0.06  # The probe moved during the frame.


CLEAR = SimSettings(
    plaque=0,
    near_plaque=0,
    side_lobes=0,
    dark_map=0,
    bulb=0,
    shadow=0,
    dropout=0,
    oblique=0,
    clutter=0,
    blur=0,
    intima_db=(-16, -5),
    dynamic_range_db=(48, 70),
    wall_brightness=(0.75, 0.95),
    mm_per_px=(0.045, 0.09),
    pulse_mm=(0.14, 0.28),
    cimt_mm=(0.45, 1.2),
    lumen_mm=(4.8, 8.5),
)
