"""The trained agents at work: from crops to walls."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from carotid_marl.analysis.geometry import WALLS
from carotid_marl.data.crop import COLUMNS, KEYPOINTS, SIZE
from carotid_marl.env.game import Step
from carotid_marl.env.play import greedy, play
from carotid_marl.env.rules import Rules, State, allowed_actions, join_keypoints, start
from carotid_marl.errors import UsageError
from carotid_marl.own_code import named
from carotid_marl.policies.cnn import CnnNetwork
from carotid_marl.policies.default import DefaultNetwork
from carotid_marl.policies.paper import PaperNetwork
from carotid_marl.policies.paper_bands import PaperBandsNetwork
from carotid_marl.policies.q_network import Encoding, Games, PolicySettings, QNetwork, cosine_distance

NETWORKS = {"default": DefaultNetwork, "paper": PaperNetwork, "paper-bands": PaperBandsNetwork, "cnn": CnnNetwork}
ENCODER_BATCH = 16  # On a CPU, more crops at once overflow the cache.


class Placement(NamedTuple):
    """For N crops. A network without a wall map reports no spread (NaN) and sees every wall."""

    rows: np.ndarray  # (N, 3, 25)
    spread: np.ndarray  # (N, 3, 25) expected distance from each point to the true wall, in rows.
    seen: np.ndarray  # (N, 3, 25) chance that the wall is visible there.
    marked: np.ndarray  # (N, 25) chance that calipers or a tracing cover the wall.
    near_adventitia: np.ndarray  # (N, 2, 25) its rows and their spread, from the wall map alone.
    cosine: np.ndarray  # (N,) Eq. 5 at the final state, averaged over the agents.


def network_class(settings: PolicySettings) -> Any:
    kind = named(settings.network) if settings.own_code else NETWORKS[settings.network]
    if not (isinstance(kind, type) and issubclass(kind, QNetwork)):
        raise UsageError(f"{settings.network} is not a subclass of QNetwork")
    return kind


def check_policy(given: Any, *, dueling: bool, wall_map: bool) -> PolicySettings:
    """A policy definition with what training decides. A key that its network would ignore is refused."""
    settings, default = PolicySettings.load(given), PolicySettings()
    reads = network_class(settings).reads
    settings = settings.model_copy(update={"dueling": dueling or settings.dueling})
    for key, value in settings:
        if key not in ("network", *reads) and value != getattr(default, key):
            raise UsageError(f"policy: the network '{settings.network}' does not read '{key}'")
    return settings.model_copy(update={"wall_map": wall_map and settings.wall_map} if "wall_map" in reads else {})


def build_network(settings: PolicySettings, rules: Rules) -> QNetwork:
    return network_class(settings)(settings, rules)


def encode(network: QNetwork, crops: np.ndarray) -> Encoding:
    images = torch.from_numpy(crops).to(next(network.parameters()).device)
    size = ENCODER_BATCH if images.is_cpu else len(images)
    for first in range(0, len(images), size):
        part = network.encode(images[first : first + size])._replace(wall_logits=None)  # Only the losses need those.
        if not first:
            whole = Encoding._make(x if x is None else x.new_empty(len(images), *x.shape[1:]) for x in part)
        for field, values in zip(whole, part, strict=True):
            if field is not None and values is not None:
                field[first : first + size] = values
    return whole


def greedy_steps(network: QNetwork, rules: Rules, encoding: Encoding, games: Games) -> Iterator[Step]:
    def policy(running: Tensor, state: State) -> Tensor:
        return greedy(network.heads(encoding, games.select(running), state)[0], allowed_actions(rules, state))

    return play(rules, policy, start(rules, len(games.frame), games.frame.device), testing=True)


def expected_distance(wall_cdf: Tensor, rows: Tensor) -> Tensor:
    """E|wall - row| under the wall map, as E[wall] - row + 2 E[max(row - wall, 0)]: both are areas under the CDF."""
    area, index = wall_cdf.cumsum(-1), rows.long()[..., None]
    above = torch.lerp(area.gather(-1, index), area.gather(-1, index + 1), rows.frac()[..., None])[..., 0]
    return SIZE - 1 - area[..., SIZE - 1] - rows + 2 * above


def median_row(wall_cdf: Tensor) -> Tensor:
    """Sub-pixel. It is the best guess under absolute error."""
    row = (wall_cdf[..., 1:] < 0.5).sum(-1, keepdim=True).clamp(max=SIZE - 1)
    low, high = wall_cdf.gather(-1, row), wall_cdf.gather(-1, row + 1)
    return (row - 0.5 + (0.5 - low) / (high - low).clamp(min=1e-6))[..., 0].clamp(0, SIZE - 1)


def played(network: QNetwork, rules: Rules, encoding: Encoding) -> tuple[Tensor, Tensor]:
    """The final rows and cosine distance of one game on each of a crop's sets of columns, from the fixed start rows."""
    count, device = len(encoding.features), encoding.features.device
    frame = torch.arange(count, device=device).repeat_interleave(len(network.column_sets))
    games = Games(frame, torch.tensor(network.column_sets, device=device).repeat(count))
    final = start(rules, len(frame), device)
    for step in greedy_steps(network, rules, encoding, games):
        for whole, part in zip(final, step.after, strict=True):
            whole.index_copy_(0, step.games, part)
    cosine = cosine_distance(*network.heads(encoding, games, final, auxiliary=True)).view(count, -1).mean(1)
    rows = final.rows.view(count, -1, len(WALLS), KEYPOINTS).permute(0, 2, 3, 1).flatten(2)
    if rows.shape[-1] < len(COLUMNS):
        rows = join_keypoints(rows, torch.tensor(COLUMNS, device=device).float())
    return rows, cosine


Player = Callable[[QNetwork, Rules, Encoding], tuple[Tensor, Tensor]]


@torch.inference_mode()
def place(
    network: QNetwork, rules: Rules, crops: np.ndarray, roughly: bool = False, player: Player = played
) -> Placement:
    """`roughly` only serves to centre the crops that are measured, so a wall map does it without play."""
    encoding = encode(network, crops)
    if roughly and encoding.wall_cdf is not None and encoding.flag_logits is not None:
        rows, cosine = median_row(encoding.wall_cdf[:, :3]), torch.full((len(crops),), torch.nan)
    else:
        rows, cosine = player(network, rules, encoding)
    if encoding.wall_cdf is None or encoding.flag_logits is None:
        spread, seen, marked = rows * torch.nan, torch.ones_like(rows), torch.zeros_like(rows[:, 0])
        outer = spread[:, :2]
    else:
        spread, flags = expected_distance(encoding.wall_cdf[:, :3], rows), encoding.flag_logits.sigmoid()
        seen, marked = flags[:, :3], flags[:, 3]
        outer_rows = median_row(encoding.wall_cdf[:, 3])
        outer = torch.stack([outer_rows, expected_distance(encoding.wall_cdf[:, 3], outer_rows)], 1)
    return Placement(*(part.cpu().numpy() for part in (rows, spread, seen, marked, outer, cosine)))
