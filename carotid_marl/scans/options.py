"""What a user can say about a scan."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

from carotid_marl.settings import Settings

Protocol = Literal["mannheim", "ase", "clearest"]
MIN_STRETCH_PX = 10


def possible_pixel(across: float, down: float) -> bool:
    return 0.2 <= across / down <= 5


class ScanOptions(Settings):
    mm_per_px: tuple[PositiveFloat, PositiveFloat] | None = None  # Across and down, for files that carry none.
    fps: PositiveFloat | None = None  # For files that carry no frame times.
    ruler_mm: PositiveFloat | None = None  # From tick to tick of the ruler on the screen, for the same files.
    protocol: Protocol = "mannheim"
    override_spacing: bool = False
    override_fps: bool = False
    columns: tuple[NonNegativeInt, PositiveInt] | None = None
    roi: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = None
    systolic_mmhg: PositiveFloat | None = None
    diastolic_mmhg: PositiveFloat | None = None
    subject: str = ""
    side: str = ""
    visit: str = ""
    angle: str = ""
    date: str = ""  # ISO 8601.
    age: float | None = Field(default=None, ge=0, le=125)
    sex: Literal["male", "female", ""] = ""
    own: tuple[tuple[str, str], ...] = ()  # The table's other columns: header and cell.

    @field_validator("mm_per_px", mode="before")
    @classmethod
    def _square_pixels(cls, value: Any) -> Any:
        return value if value is None or hasattr(value, "__len__") else (value, value)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.mm_per_px and not possible_pixel(*self.mm_per_px):
            raise ValueError("mm_per_px is the spacing across and down, which differ by under 5 times")
        if self.columns and self.columns[1] - self.columns[0] < MIN_STRETCH_PX:
            raise ValueError(f"columns must be X0:X1, with X1 at least {MIN_STRETCH_PX} beyond X0")
        if (self.systolic_mmhg is None) != (self.diastolic_mmhg is None):
            raise ValueError("give both the systolic and the diastolic pressure")
        if self.systolic_mmhg and self.diastolic_mmhg and not 20 <= self.diastolic_mmhg < self.systolic_mmhg <= 320:
            raise ValueError("pressures are in mmHg, from 20 to 320, with the systolic above the diastolic")
        return self
