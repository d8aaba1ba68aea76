"""Supervised training of the locator, on simulated scenes."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch.nn import functional
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from tqdm import trange

from carotid_marl.analysis.geometry import LI, NW
from carotid_marl.data.simulator.noise import log_uniform
from carotid_marl.data.simulator.ranges import SimSettings
from carotid_marl.data.simulator.scene import Scene, Still, lift_probe
from carotid_marl.data.simulator.screen import add_marks, on_screen, other_picture
from carotid_marl.policies.locator import MAP_COLUMNS, MAP_ROWS, Locator, shrink
from carotid_marl.policies.memory import keep_freed_memory
from carotid_marl.policies.model import save_weights, torch_device
from carotid_marl.policies.optimiser import ConvolutionMuon
from carotid_marl.policies.precision import half_precision

# The locator sees a shrunken picture, so coarse pixels are enough.
SCENES = SimSettings(mm_per_px=(0.11, 0.16), vein=0.45, bulb=0.35, dropout=0.3, blur=0.03, lone_vein=0.35)
BATCH = 32
VIEWS_PER_SCENE = 10
POOL = 3000
UPSIDE_DOWN = 0.25
ORIENTATION_WEIGHT = 0.04  # Beside the maps' loss, which is a mean over mostly easy pixels.


def _scene(rng: Generator) -> Still:
    kind = rng.random()
    still = Scene.draw(rng, SCENES).still(rng, artery=kind > 0.22)
    if kind < 0.005:
        return lift_probe(still, rng)
    if kind < 0.05:
        return still._replace(image=other_picture(rng, still.image))
    if kind > 0.85:
        add_marks(still, rng)
    return still


def _zoomed(still: Still, rng: Generator) -> Still:
    """A random part of the scene that keeps the artery, down to a tight crop around it."""
    height, width = still.image.shape
    span = int(width * rng.uniform(0.35, 1))
    left = rng.integers(width - span + 1)
    walls = still.walls[:, left : left + span]
    first, last = (walls.min() - 8, walls.max() + 12) if np.isfinite(walls).all() else (height / 3, height / 2)
    top = int(max(first, 0) * rng.random())
    bottom = int(height - max(height - last, 0) * rng.random())
    return still._replace(
        image=still.image[top:bottom, left : left + span],
        walls=walls - top,
        in_bulb=still.in_bulb[left:][:span],
        near_adventitia=still.near_adventitia[left:][:span] - top,
    )


def _view(still: Still, rng: Generator) -> tuple[np.ndarray, np.ndarray, np.float32]:
    """A locator input, its two target maps, and whether it is upside down."""
    if rng.random() < 0.4:
        still = _zoomed(still, rng)
    black = rng.uniform(0, 0.9) * np.median(still.image[::8, ::8]) * (rng.random() < 0.4)  # Low gain.
    tones = (np.clip(np.arange(256) - black, 0, None) / (256 - black)) ** log_uniform(rng, 0.8, 1.4)
    still = still._replace(image=cv2.LUT(still.image, (255 * tones).astype(np.uint8)))
    if rng.random() < 0.2:
        still = on_screen(still, rng)
    elif rng.random() < 0.3:  # Black above the skin, and beyond the beam's reach.
        top, bottom = (rng.random(2) * [0.12, 0.5] * len(still.image)).astype(int)
        still = still._replace(image=np.pad(still.image, ((top, bottom), (0, 0))), walls=still.walls + top)

    height, width = still.image.shape
    columns = ((np.arange(MAP_COLUMNS) + 0.5) * width / MAP_COLUMNS).astype(int)
    edges = (still.walls[:, columns] + 0.5) * MAP_ROWS / height
    rows = np.arange(MAP_ROWS)[:, None]
    lumen = np.nan_to_num(np.clip(edges[LI] - rows, 0, 1) - np.clip(edges[NW] - rows, 0, 1))
    image, target = shrink(still.image), np.stack([lumen, lumen * still.in_bulb[columns]]).astype(np.float32)
    across, down = rng.choice([1, -1]), rng.choice([1, -1], p=[1 - UPSIDE_DOWN, UPSIDE_DOWN])
    return image[::down, ::across], target[:, ::down, ::across], np.float32(down < 0)


class _Batches(IterableDataset):
    def __init__(self, seed: int, size: int) -> None:
        self.seed, self.size = seed, size

    def __iter__(self) -> Iterator[list[np.ndarray]]:
        worker = get_worker_info()
        rng = np.random.default_rng([self.seed, worker.id if worker else 0])
        pool = [_scene(rng) for _ in range(self.size)]
        while True:
            pool = pool[-POOL:] + [_scene(rng) for _ in range(self.size // VIEWS_PER_SCENE)]
            views = [_view(pool[index], rng) for index in rng.integers(len(pool), size=self.size)]
            yield [np.stack(part) for part in zip(*views, strict=True)]


def train_locator(out: Path, updates: int, seed: int, device: str = "cpu", workers: int = 0) -> list[float]:
    """Writes the weights to `out`, also while training, and returns each update's loss. `workers` simulate."""
    torch.manual_seed(seed)
    keep_freed_memory()
    cv2.setNumThreads(1)
    network, losses = Locator().to(torch_device(device)), []
    optimiser = ConvolutionMuon(network.parameters(), weight_decay=0.04, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, updates, pct_start=0.08, cycle_momentum=False)
    batches = DataLoader(_Batches(seed, BATCH), batch_size=None, num_workers=workers)
    out.parent.mkdir(parents=True, exist_ok=True)
    for update, batch in zip(progress := trange(updates, desc="locator", mininterval=5), batches, strict=False):
        images, maps, upside_down = (part.to(device) for part in batch)
        with half_precision(images.device):
            logits = network(images).float()
        loss = functional.binary_cross_entropy_with_logits(logits[:, :2], maps)
        loss += ORIENTATION_WEIGHT * functional.binary_cross_entropy_with_logits(logits[:, 2].mean((1, 2)), upside_down)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        progress.set_postfix(loss=np.mean(losses[-200:]), refresh=False)
        if update % 500 == 0 or update == updates - 1:
            save_weights(network, out)
    return losses
