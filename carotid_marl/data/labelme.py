"""LabelMe files with line strips named nw, li and ma."""

import json
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from carotid_marl.analysis.geometry import WALLS
from carotid_marl.data.labelled import LabelledFrame, Problems, polyline
from carotid_marl.errors import RefusedError, UnreadableError
from carotid_marl.files import real_path
from carotid_marl.scans.options import ScanOptions
from carotid_marl.scans.reader import open_scan


def read_labelme(path: Path, problems: Problems) -> list[LabelledFrame]:
    """The patient is the first folder under `path`, or else the file itself."""
    frames = []
    for file in [path] if path.is_file() else sorted(path.rglob("[!.]*.json")):
        try:
            content = json.loads(file.read_bytes())
            if not (isinstance(content, dict) and content.get("shapes")):
                continue
            walls = _walls(content["shapes"], file, problems)
            width, height = content.get("imageWidth"), content.get("imageHeight")
            size = (int(width), int(height)) if width and height else None
            source = _picture(file, content, size)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            problems.add(file, f"not a LabelMe file ({type(error).__name__}: {error})")
            continue
        if any(map(len, walls)):
            patient = file.stem if file == path else file.relative_to(path).with_suffix("").parts[0]
            frames.append(LabelledFrame(patient, source, 0, walls, str(file), picture_size=size))
    return frames


def _picture(file: Path, content: dict[str, Any], size: tuple[int, int] | None) -> Path:
    """The picture that it names. If that is gone or has changed size, the file itself stands for its embedded copy."""
    if not content.get("imageData"):
        return real_path(file.parent / content["imagePath"].replace("\\", "/"))
    named = real_path(file.parent / (content.get("imagePath") or file.name).replace("\\", "/"))
    with suppress(RefusedError, UnreadableError):
        scan = open_scan(named, ScanOptions())
        if (scan.width, scan.height) == size:
            return named
    return real_path(file)


def _walls(shapes: list[dict[str, Any]], file: Path, problems: Problems) -> list[np.ndarray]:
    strips: dict[str, list[np.ndarray]] = {name: [] for name in WALLS}
    for number, shape in enumerate(shapes, 1):
        name, is_line = shape["label"].strip().lower(), shape.get("shape_type") in ("linestrip", "line")
        if name in strips and is_line:
            strips[name].append(polyline(shape["points"]) - 0.5)  # LabelMe counts from the pixel's corner.
        elif is_line or name in strips:
            problems.add(
                f"{file}, shape {number}",
                f"expected a line strip named nw, li or ma, not the {shape.get('shape_type')} '{shape['label']}'",
            )
    walls = []
    for pieces in strips.values():
        pieces.sort(key=lambda piece: piece[0, 0])
        breaks = [[(a[-1, 0] + b[0, 0]) / 2, np.nan] for a, b in pairwise(pieces) if b[0, 0] > a[-1, 0]]
        walls.append(polyline(np.concatenate([*pieces, np.reshape(breaks, (-1, 2))])))
    return walls
