"""Finding the lumen in a whole picture."""

from typing import NamedTuple

import cv2
import numpy as np
import torch

from carotid_marl.policies.locator import MAP_COLUMNS, MAP_ROWS, Locator, shrink
from carotid_marl.tracing.views import MIN_SIDE

MIN_CONFIDENCE = 0.8
MIN_LENGTH = 1.0  # In lumen heights. A vessel that is cut across is no longer than it is tall.


class Lumen(NamedTuple):
    """A rough outline, in the pixels of the picture that it was found in."""

    x: np.ndarray
    centre: np.ndarray
    height: float
    bulb: np.ndarray  # Probability at each x.
    first: float
    last: float
    confidence: float
    upside_down: float  # The locator's log-odds.

    @property
    def score(self) -> float:
        return (self.last - self.first) * self.height * self.confidence**4

    def mirrored(self, width: int) -> "Lumen":
        """As `locate` finds it in the mirror image, since it looks both ways."""
        edge = width - 1
        along = {"x": edge - self.x[::-1], "centre": self.centre[::-1], "bulb": self.bulb[::-1]}
        return self._replace(first=edge - self.last, last=edge - self.first, **along)


def _content(image: np.ndarray) -> tuple[slice, slice]:
    """The picture without its blank margins, so that adding one changes nothing."""
    spans = []
    for axis in (1, 0):
        varies = np.flatnonzero(image.max(axis) - image.min(axis) > 8)
        spans.append(slice(varies[0], varies[-1] + 1) if len(varies) >= MIN_SIDE else slice(0, image.shape[1 - axis]))
    return spans[0], spans[1]


@torch.inference_mode()
def locate(locator: Locator, images: list[np.ndarray], aspect: float) -> list[Lumen | None]:
    views = []
    for image in images:
        rows, columns = _content(image)
        inner_rows, inner_columns = _content(image[rows, columns])  # A white margin hides a black one.
        top, left = rows.start + inner_rows.start, columns.start + inner_columns.start
        views.append((image[rows, columns][inner_rows, inner_columns], left, top))
    batch = torch.from_numpy(np.stack([shrink(view) for view, _, _ in views])).to(locator.output.weight.device)
    straight, flipped = locator(torch.cat([batch, batch.flip(-1)])).chunk(2)
    logits = (straight + flipped.flip(-1)) / 2
    maps, votes = logits[:, :2].sigmoid().cpu().numpy(), logits[:, 2].mean((1, 2)).tolist()
    return [
        _outline(lumen, bulb, vote, *view, aspect) for (lumen, bulb), vote, view in zip(maps, votes, views, strict=True)
    ]


def _outline(
    lumen: np.ndarray, bulb: np.ndarray, upside_down: float, view: np.ndarray, left: int, top: int, aspect: float
) -> Lumen | None:
    count, labels = cv2.connectedComponents((lumen > 0.5).astype(np.uint8), connectivity=4)
    if count < 2:
        return None
    core = labels == 1 + np.bincount(labels.ravel(), lumen.ravel() ** 4)[1:].argmax()
    weight = lumen * cv2.dilate(core.astype(np.uint8), np.ones((3, 1), np.uint8))
    height = weight.sum(0)
    columns = np.flatnonzero(height > 0.65 * np.median(height[height > 0]))
    weight, height = weight[:, columns], height[columns]
    row_px, column_px = view.shape[0] / MAP_ROWS, view.shape[1] / MAP_COLUMNS
    in_bulb = (bulb[:, columns] * weight).sum(0) / height
    found = Lumen(
        x=left + (columns + 0.5) * column_px - 0.5,
        centre=top + ((np.arange(MAP_ROWS) + 0.5) @ weight / height) * row_px - 0.5,
        height=float(np.median(height[in_bulb <= max(0.5, np.median(in_bulb))])) * row_px,
        bulb=in_bulb,
        # Where the outline ends inside the picture, the scan may end anywhere in its last column.
        first=left + (columns[0] + 0.5 * (columns[0] > 0)) * column_px,
        last=left + (columns[-1] + 1 - 0.5 * (columns[-1] < MAP_COLUMNS - 1)) * column_px - 1,
        confidence=float(np.quantile(lumen[:, columns].max(0, where=core[:, columns], initial=0), 0.6)),
        upside_down=upside_down,
    )
    long_enough = (found.last - found.first) * aspect >= MIN_LENGTH * found.height and len(columns) > 3
    return found if long_enough and found.confidence >= MIN_CONFIDENCE else None
