"""Edges with Hough lines (after Golemati et al.) and snakes (after Loizou et al.), tuned on training frames."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from skimage.segmentation import active_contour
from skimage.transform import hough_line, hough_line_peaks

from carotid_marl.data.crop import CENTRE_ROW, COLUMNS, SIZE
from carotid_marl.data.examples import Example
from carotid_marl.env.rules import Rules
from carotid_marl.evaluation.scoring import gap_errors, row_errors

CENTRE, MARGIN = int(CENTRE_ROW), 25  # No wall is looked for this near the crop's centre.
START = np.tile(np.array(Rules().start_rows, float)[:, None], len(COLUMNS))
Settings = dict[str, float]
Method = Callable[[np.ndarray, Settings], np.ndarray]


def _despeckled(image: np.ndarray, settings: Settings) -> np.ndarray:
    """From 0 in the lumen to 1 on the walls."""
    smooth = cv2.GaussianBlur(image.astype(np.float32), (0, 0), settings["across"], sigmaY=settings["down"])
    lumen, wall = np.median(smooth[CENTRE - MARGIN : CENTRE + MARGIN]), np.quantile(smooth[CENTRE:], 0.97)
    return np.clip((smooth - lumen) / max(wall - lumen, 1), 0, 1.2) ** settings["gamma"]


def hough(image: np.ndarray, settings: Settings) -> np.ndarray:
    smooth = cv2.convertScaleAbs(_despeckled(image, settings), alpha=200)
    edges = cv2.Canny(smooth, settings["edge"] / 2, settings["edge"], L2gradient=True) > 0
    rising, depth = cv2.Sobel(smooth, cv2.CV_16S, 0, 1) > 0, np.arange(SIZE)[:, None]

    def lines(mask: np.ndarray) -> np.ndarray:
        """The strong ones, from the top down."""
        votes, angles, distances = hough_line(mask, np.radians(np.linspace(84, 96, 49)))
        votes = cv2.GaussianBlur(votes.astype(np.float32), (1, 5), 0)
        _, angle, distance = hough_line_peaks(votes, angles, distances, 4, 24, settings["votes"] * votes.max(), 6)
        found = (distance[:, None] - COLUMNS * np.cos(angle)[:, None]) / np.sin(angle)[:, None]
        return found[np.argsort(found.mean(1))]

    near, far = lines(edges & ~rising & (depth < CENTRE - MARGIN)), lines(edges & rising & (depth > CENTRE + MARGIN))
    if not len(near) or not len(far):
        return START
    below = [line for line in far[1:] if 4 < (line - far[0]).mean() < 30]
    return np.stack([near[-1], far[0], below[0] if below else far[0] + 12])


def settled_snake(start: np.ndarray, attraction: np.ndarray, stiffness: float, damping: float) -> np.ndarray:
    snake = active_contour(
        attraction[:, ::4],
        np.stack([start, COLUMNS / 4], 1),
        alpha=0.001,
        beta=stiffness,
        w_line=1,
        w_edge=0,
        gamma=damping,
        boundary_condition="free",
        max_num_iter=40,
        convergence=0.05,
    )
    return np.interp(COLUMNS / 4, *snake[np.argsort(snake[:, 1])].T[::-1])


def snakes(image: np.ndarray, settings: Settings) -> np.ndarray:
    smooth = _despeckled(image, settings)
    rise = np.gradient(smooth, axis=0)
    columns = smooth[:, COLUMNS.round().astype(int)]

    def line(rows: np.ndarray) -> np.ndarray:
        """A straight start that outliers do not pull."""
        kept = np.abs(rows - np.median(rows)) <= np.quantile(np.abs(rows - np.median(rows)), 0.75)
        return np.polyval(np.polyfit(COLUMNS[kept], rows[kept], 1), COLUMNS)

    bright = columns > settings["level"]
    nw = line(CENTRE - MARGIN - bright[CENTRE - MARGIN :: -1].argmax(0))
    li = line(CENTRE + MARGIN + bright[CENTRE + MARGIN :].argmax(0))
    band = np.clip(li.round().astype(int) + np.arange(5, 32)[:, None], 0, SIZE - 1)
    ma = li + 5 + np.gradient((np.take_along_axis(columns, band, 0) ** settings["power"]).mean(1)).argmax()

    settle = partial(settled_snake, stiffness=settings["stiffness"], damping=settings["damping"])
    return np.stack([settle(nw, -rise), settle(li, rise), settle(ma, np.gradient(smooth ** settings["power"], axis=0))])


SMOOTHING = {"across": (2, 20), "down": (0.6, 2.5), "gamma": (0.4, 1.2)}
CLASSICAL: dict[str, tuple[Method, dict[str, tuple[float, float]]]] = {
    "hough": (hough, SMOOTHING | {"edge": (10, 120), "votes": (0.2, 0.8)}),
    "snakes": (
        snakes,
        SMOOTHING | {"level": (0.08, 0.5), "power": (1, 4), "stiffness": (0.01, 3), "damping": (0.03, 3)},
    ),
}


def tuned(name: str, frames: Example, trials: int = 80) -> Callable[[np.ndarray], np.ndarray]:
    """The best of a random search that narrows around its best so far, with each wall's median offset removed."""
    (method, ranges), rng = CLASSICAL[name], np.random.default_rng(0)
    low, high = np.log(list(ranges.values())).T
    best: tuple[float, np.ndarray, Settings, np.ndarray] | None = None
    for trial in range(trials):
        point = (
            rng.uniform(low, high)
            if trial < trials / 2 or not best
            else rng.normal(best[1], (high - low) / 6).clip(low, high)
        )
        settings = dict(zip(ranges, np.exp(point).tolist(), strict=True))
        rows = np.stack([method(image, settings) for image in frames.image])
        offset = np.nanmedian(row_errors(rows, frames), (0, 2))[:, None]
        errors = gap_errors(rows - offset, frames)
        cost = np.nanmean(np.abs(errors["cald"])) + 2 * np.nanmean(np.abs(errors["cimt"]))
        if best is None or cost < best[0]:
            best = cost, point, settings, offset
    _, _, settings, offset = best
    return lambda crops: np.stack([method(crop, settings) for crop in crops]) - offset
