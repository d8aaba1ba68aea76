"""Reading the scans that labels refer to, and checking that the two fit."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from carotid_marl.data.labelled import LabelledFrame, Problems
from carotid_marl.errors import RefusedError, UnreadableError
from carotid_marl.progress import progress_bar
from carotid_marl.scans.options import ScanOptions
from carotid_marl.scans.reader import open_scan
from carotid_marl.scans.scan import Scan, grey, spacing_at

EDGE_TOLERANCE_PX = 2


def by_scan(frames: list[LabelledFrame]) -> dict[Path, list[LabelledFrame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[frame.source].append(frame)
    return groups


def checked_frames(frames: list[LabelledFrame]) -> Iterator[tuple[LabelledFrame, np.ndarray]]:
    """Each label, with its spacing filled in, and its grey picture. At the end it raises for all that do not fit."""
    problems = Problems()
    for source, labels in progress_bar(by_scan(frames).items(), unit="scan"):
        wanted = {label.frame: label for label in labels}
        try:
            scan = open_scan(source, ScanOptions(mm_per_px=labels[0].spacing))
            for index, frame in enumerate(islice(scan.frames(), max(wanted) + 1)):
                if label := wanted.pop(index, None):
                    picture = grey(frame.decode())
                    if problem := _misfit(scan, label):
                        problems.add(label.place, problem)
                    else:
                        middle = np.nanmean(np.concatenate(label.walls), 0)
                        yield label._replace(spacing=spacing_at(scan.regions, *middle)), picture
        except (RefusedError, UnreadableError) as error:
            problems.add(labels[0].place, f"{source}: {error}")
            continue
        for label in wanted.values():
            problems.add(label.place, f"{source.name} has no frame {label.frame}; frames count from 0")
    problems.raise_if_any()


def _misfit(scan: Scan, label: LabelledFrame) -> str:
    points, size = np.concatenate(label.walls), (scan.width, scan.height)
    if label.frame in scan.lost:
        return f"frame {label.frame} of {label.source.name} cannot be decoded"
    if label.picture_size not in (None, size):
        drawn, now = ("×".join(map(str, each or ())) for each in (label.picture_size, size))
        return f"it was drawn on a {drawn} picture, but {label.source.name} is {now}: resized or cropped since?"
    if (points < -EDGE_TOLERANCE_PX).any() or (points > np.add(size, EDGE_TOLERANCE_PX)).any():
        return f"points lie outside the {scan.width}×{scan.height} picture"
    return ""
