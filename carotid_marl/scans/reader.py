"""Opening any scan, with what the user said about it filled in."""

from dataclasses import replace
from itertools import starmap
from pathlib import Path

import numpy as np

from carotid_marl.errors import UnreadableError
from carotid_marl.files import real_path
from carotid_marl.scans import dicom, pictures
from carotid_marl.scans.damage import guarded_frames
from carotid_marl.scans.dicom_header import is_dicom
from carotid_marl.scans.options import ScanOptions
from carotid_marl.scans.scan import Frame, Region, Scan, Spacing, reading

VIDEO_SUFFIXES = {".mp4", ".avi", ".mov", ".m4v", ".mkv", ".webm", ".wmv", ".asf", ".mpg", ".mpeg", ".vob"}
VIDEO_SUFFIXES |= {".mts", ".m2ts", ".m2t", ".ts", ".3gp", ".flv", ".mxf"}


def _open_path(path: Path) -> Scan:
    if path.is_dir():
        return pictures.open_numbered_frames(path)
    if not path.stat().st_size:
        raise UnreadableError("the file is empty")
    if is_dicom(path):
        return dicom.open_dicom(path)
    if path.suffix.lower() in VIDEO_SUFFIXES:
        from carotid_marl.scans.video import open_video  # PyAV is slow to import.

        return open_video(lambda: path.open("rb"))
    if path.suffix.lower() == ".json":
        return pictures.open_embedded_picture(path)
    scan, calibration = pictures.open_picture(path), cubs_calibration_file(path)
    return calibrated(scan, _cubs_spacing(calibration), "cubs-cf") if calibration else scan


def cubs_calibration_file(image: Path) -> Path | None:
    """CUBS keeps `CF/<image>_CF.txt` beside its folder of images."""
    image = real_path(image)
    folder = image.parent
    paths = (place / f"{image.stem}_CF.txt" for place in (folder.parent / "CF", folder / "CF", folder))
    return next((path for path in paths if path.is_file()), None)


def _cubs_spacing(path: Path) -> Spacing:
    try:
        value = float(path.read_text("utf-8-sig").replace(",", "."))
    except ValueError:
        value = np.nan
    if not 0 < value < np.inf:
        raise UnreadableError(f"{path.name} must hold one number: the mm per pixel")
    return value, value


def calibrated(scan: Scan, spacing: Spacing | None, source: str) -> Scan:
    return replace(scan, panels=tuple(Region(r.box, spacing) for r in scan.regions), calibration_source=source)


def open_scan(source: Path | np.ndarray, options: ScanOptions) -> Scan:
    """Decoding any of its frames raises only `UnreadableError` or `RefusedError`."""
    if isinstance(source, np.ndarray):
        scan = pictures.open_array(source)
    else:
        with reading():
            scan = _open_path(source)
    if options.mm_per_px and (options.override_spacing or not any(region.spacing for region in scan.regions)):
        scan = calibrated(scan, options.mm_per_px, "user")

    def timed(index: int, frame: Frame) -> Frame:
        use_fps = options.fps and (options.override_fps or np.isnan(frame.time_s))
        return frame._replace(time_s=index / options.fps) if options.fps and use_fps else frame

    frames = guarded_frames(scan)
    return replace(scan, frames=lambda: starmap(timed, enumerate(frames())))
