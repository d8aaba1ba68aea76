"""Supervised training of the locator, on simulated scenes."""

from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch.nn import functional
from tqdm import trange

from carotid_marl.analysis.geometry import LI, NW
from carotid_marl.data.simulator.noise import log_uniform
from carotid_marl.data.simulator.ranges import SimSettings
from carotid_marl.data.simulator.scene import Scene, Still, lift_probe
from carotid_marl.data.simulator.screen import add_calipers, on_screen, other_picture
from carotid_marl.policies.locator import MAP_COLUMNS, MAP_ROWS, Locator, shrink
from carotid_marl.policies.model import save_weights
from carotid_marl.policies.optimiser import ConvolutionMuon
from carotid_marl.policies.precision import half_precision

# The locator sees a shrunken picture, so coarse pixels are enough.
SCENES = SimSettings(mm_per_px=(0.11, 0.16), vein=0.45, bulb=0.3, dropout=0.3, blur=0.03, lone_vein=0.35)
BATCH = 32
NEW_SCENES_PER_UPDATE = 3
POOL = 3000


def _scene(rng: Generator) -> Still:
    kind = rng.random()
    still = Scene.draw(rng, SCENES).still(rng, artery=kind > 0.22)
    if kind < 0.005:
        return lift_probe(still, rng)
    if kind < 0.05:
        return still._replace(image=other_picture(rng, still.image))
    if kind > 0.95:
        add_calipers(still, rng)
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
    return Still(still.image[top:bottom, left : left + span], walls - top, still.mm_per_px, still.in_bulb[left:][:span])


def _view(still: Still, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """A locator input and its two target maps."""
    if rng.random() < 0.4:
        still = _zoomed(still, rng)
    black = rng.uniform(0, 0.9) * np.median(still.image[::8, ::8]) * (rng.random() < 0.4)  # Low gain.
    tones = (np.clip(np.arange(256) - black, 0, None) / (256 - black)) ** log_uniform(rng, 0.8, 1.4)
    still = still._replace(image=cv2.LUT(still.image, (255 * tones).astype(np.uint8)))
    if rng.random() < 0.3:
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
    return (image[:, ::-1], target[..., ::-1]) if rng.random() < 0.5 else (image, target)


def train_locator(out: Path, updates: int, seed: int) -> list[float]:
    """Writes the weights to `out`, also while training, and returns each update's loss."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    network = Locator()
    optimiser = ConvolutionMuon(network.parameters(), weight_decay=0.04, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, updates, pct_start=0.08, cycle_momentum=False)
    pool, losses = [_scene(rng) for _ in range(BATCH)], []
    out.parent.mkdir(parents=True, exist_ok=True)
    for update in (progress := trange(updates, desc="locator", mininterval=5)):
        pool = pool[-POOL:] + [_scene(rng) for _ in range(NEW_SCENES_PER_UPDATE)]
        views = [_view(pool[index], rng) for index in rng.integers(len(pool), size=BATCH)]
        images, targets = (torch.from_numpy(np.stack(part)) for part in zip(*views, strict=True))
        with half_precision(images.device):
            logits = network(images)
        loss = functional.binary_cross_entropy_with_logits(logits.float(), targets)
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
