"""Millimetres from a DICOM header (PS3.3, C.8.5.5 and C.7.6.16.2.1)."""

from itertools import combinations

import numpy as np
from pydicom import Dataset

from carotid_marl.errors import RefusedError
from carotid_marl.scans.dicom_header import functional_groups, numbers
from carotid_marl.scans.scan import Box, Region, Spacing

SPATIAL_FORMAT_2D = 1
SPATIAL_FORMATS_OVER_TIME = (2, 3)  # M-mode and spectral.
TRACES_AND_BARS = (10, 11, 12, 13, 14, 16, 17, 18)  # Region data types: ECG, pulse, grey bar and the like.
UNIT_CENTIMETRE = 3
# Shares of the picture's size by which a region that is not 2D must overrun it to show that it was shrunk.
STRIP_OVERRUN_BOTH_WAYS, SPECTRUM_OVERRUN = 0.05, 0.2


def _spacing(across: float | None, down: float | None, mm_per_unit: float) -> Spacing | None:
    values = np.abs(np.array([across or 0, down or 0], float)) * mm_per_unit
    return (float(values[0]), float(values[1])) if np.isfinite(values).all() and values.all() else None


def same_scale(first: Region, second: Region) -> bool:
    if first.spacing is None or second.spacing is None:
        return first.spacing == second.spacing
    return np.allclose(first.spacing, second.spacing, rtol=0.002)


def _from_pixel_spacing(header: Dataset, image: Box) -> tuple[tuple[Region, ...], str, str]:
    given = [numbers(item, "PixelSpacing") for item in functional_groups(header, "PixelMeasuresSequence")]
    regions = [Region(image, _spacing(pair[1], pair[0], 1)) for pair in given if len(pair) == 2]
    if not all(same_scale(regions[0], region) for region in regions[1:]):
        return (), "", "the pixel spacing changes between frames, so the file's calibration is not used"
    if regions and regions[0].spacing not in (None, (1, 1)):  # Converters write 1 for "unknown".
        return (regions[0],), "dicom-pixel-spacing", ""
    return (), "", ""


def _is_2d(item: Dataset) -> bool:
    return item.get("RegionSpatialFormat") == SPATIAL_FORMAT_2D and item.get("RegionDataType") not in TRACES_AND_BARS


def _runs_over_time(item: Dataset) -> bool:
    return item.get("RegionSpatialFormat") in SPATIAL_FORMATS_OVER_TIME


def _shows_resizing(item: Dataset, image: Box) -> bool:
    # The maxima are inclusive, but many scanners write the image's size there.
    overrun = [
        (item.get("RegionLocationMaxX1") or 0) / image.right - 1,
        (item.get("RegionLocationMaxY1") or 0) / image.bottom - 1,
    ]
    if _is_2d(item):
        return max(overrun) > 0
    return min(overrun) > STRIP_OVERRUN_BOTH_WAYS or (_runs_over_time(item) and max(overrun) > SPECTRUM_OVERRUN)


def calibration(header: Dataset) -> tuple[tuple[Region, ...], str, str]:
    """The B-mode panels, where their spacing came from, and a note if the file's calibration was set aside."""
    image = Box(0, 0, int(header.Columns), int(header.Rows))
    items = header.get("SequenceOfUltrasoundRegions")
    if not items:
        return _from_pixel_spacing(header, image)
    if any(_shows_resizing(item, image) for item in items):
        return (), "", "an ultrasound region overruns the image, which was resized: its calibration is not used"

    regions = []
    for item in filter(_is_2d, items):
        corners = [item.get(f"RegionLocation{name}") for name in ("MinX0", "MinY0", "MaxX1", "MaxY1")]
        if None in corners:
            return (), "", "an ultrasound region has no position, so the file's calibration is not used"
        in_cm = item.get("PhysicalUnitsXDirection") == item.get("PhysicalUnitsYDirection") == UNIT_CENTIMETRE
        spacing = _spacing(item.get("PhysicalDeltaX"), item.get("PhysicalDeltaY"), 10) if in_cm else None
        regions.append(Region(Box(corners[0], corners[1], corners[2] + 1, corners[3] + 1).within(image), spacing))
    if not regions and any(map(_runs_over_time, items)):
        raise RefusedError("the screen has no 2D B-mode region, only a spectral or M-mode trace; export a B-mode view")
    if any(a.box == b.box and a.spacing and b.spacing and not same_scale(a, b) for a, b in combinations(regions, 2)):
        return (), "", "two ultrasound regions give the same pixels different scales, so neither is used"

    panels: list[Region] = []
    for region in sorted(regions, key=lambda region: (-region.box.area, region.spacing is None)):
        # A colour box lies inside the panel that it belongs to.
        parents = (panel for panel in panels if region.box.within(panel.box) == region.box)
        if region.box.area and not any(region.spacing is None or same_scale(panel, region) for panel in parents):
            panels.append(region)
    return tuple(panels), "dicom-region", ""


def pixel_aspect(header: Dataset) -> float:
    if "PixelAspectRatio" in header and header["PixelAspectRatio"].VM == 2 and all(header.PixelAspectRatio):
        height, width = header.PixelAspectRatio
        return abs(float(width) / float(height))
    return 1.0
