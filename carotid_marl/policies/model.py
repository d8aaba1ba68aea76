"""Model folders: safetensors weights, a versioned description and a model card."""

import hashlib
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from carotid_marl.env.rules import Rules
from carotid_marl.errors import UsageError
from carotid_marl.files import make_empty_folder
from carotid_marl.own_code import require_imported
from carotid_marl.policies.agents import Player, build_network, played
from carotid_marl.policies.default import DefaultNetwork
from carotid_marl.policies.locator import Locator
from carotid_marl.policies.precision import has_bfloat16
from carotid_marl.policies.q_network import PolicySettings, QNetwork
from carotid_marl.policies.seresnext import fold_batch_norms
from carotid_marl.settings import Settings, read_versioned

SHIPPED = Path(__file__).parent.parent / "shipped"
DESCRIPTION, AGENTS, LOCATOR, CARD = "model.json", "agents.safetensors", "locator.safetensors", "README.md"


class Intervals(Settings):
    """A 95% interval reaches `factor` times the walls' spread either way, and the allowance is added in quadrature."""

    cald_factor: float | None = None
    cimt_factor: float | None = None
    cald_allowance: float = 0.025  # For real images, as a share of the lumen diameter.
    cimt_allowance: float = 0.015
    # The factors are fitted on visible walls, whose errors average out along the stretch. A guessed intima is wrong by
    # the same amount all along. The default was fitted to the first shipped model, and `calibrate` fits it anew.
    partial_widening: float = 2.5
    calibrated_on: str

    def margin(self, name: str, spread: np.ndarray, lumen: float, partial: np.ndarray) -> np.ndarray:
        """Half the interval of `cald` or `cimt`, or NaN if the model has none."""
        factor = (getattr(self, f"{name}_factor") or np.nan) * np.where(partial, self.partial_widening, 1)
        return np.hypot(factor * spread, getattr(self, f"{name}_allowance") * lumen)

    @property
    def sentence(self) -> str:
        widened = ", and widened by an allowance for real images" * bool(self.cald_allowance or self.cimt_allowance)
        return f"The 95% intervals were calibrated on {self.calibrated_on}{widened}."


class Description(Settings):
    format_version: Literal[2] = 2
    policy: PolicySettings
    rules: Rules
    intervals: Intervals | None = None
    training: dict[str, Any] = {}

    @classmethod
    def read(cls, folder: Path) -> "Description":
        if not (folder / DESCRIPTION).is_file():
            raise UsageError(f"{folder} is not a model folder: it has no {DESCRIPTION}")
        return read_versioned(folder / DESCRIPTION, cls)

    def require_code(self) -> None:
        if self.policy.own_code:
            require_imported(self.policy.network)

    def write(self, folder: Path) -> None:
        (folder / DESCRIPTION).write_text(self.model_dump_json(indent=1) + "\n", "utf-8")


def model_folder(given: str | os.PathLike[str] | None) -> Path:
    """The shipped one by default. A checkpoint or a trial stands for the model folder inside it."""
    folder = Path(given or SHIPPED)
    return folder / "model" if (folder / "model" / DESCRIPTION).is_file() else folder


def save_weights(network: torch.nn.Module, path: Path) -> None:
    save_file({name: value.detach().cpu().contiguous() for name, value in network.state_dict().items()}, path)


def load_weights(network: torch.nn.Module, path: Path) -> None:
    try:
        network.load_state_dict(load_file(path))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise UsageError(f"cannot load {path}: {' '.join(str(error).split())[:200]}") from error


def fingerprint(folder: str | os.PathLike[str] | None) -> str:
    """Identifies what a model folder computes."""
    Description.read(folder := model_folder(folder))
    stored = json.loads((folder / DESCRIPTION).read_bytes())  # As it was written, so that later releases agree.
    digest = hashlib.sha256(
        json.dumps(
            {k: v for k, v in stored.items() if k != "training"}, separators=(",", ":"), ensure_ascii=False
        ).encode()
    )
    for name in (AGENTS, LOCATOR):
        if not (folder / name).is_file():
            raise UsageError(f"the model folder {folder} lacks {name}")
        digest.update((folder / name).read_bytes())
    return digest.hexdigest()[:12]


def copy_model(folder: Path, out: Path) -> None:
    make_empty_folder(out)
    shutil.copytree(folder, out, copy_function=shutil.copyfile, dirs_exist_ok=True)


def torch_device(name: str) -> torch.device:
    try:
        return torch.zeros(0, device=name).device
    except (RuntimeError, AssertionError, NotImplementedError) as error:
        raise UsageError(f"the device '{name}' is not available here: {str(error).splitlines()[0]}") from error


def for_inference(network: torch.nn.Module, device: str) -> torch.nn.Module:
    if type(network).__module__.startswith("carotid_marl."):  # Another's layers need not be declared in their order.
        fold_batch_norms(network)
    network.eval().to(torch_device(device))
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
    return network


@dataclass(frozen=True)
class Model:
    """A model folder, ready to measure."""

    description: Description
    agents: QNetwork
    locator: Locator
    player: Player = played

    @classmethod
    def load(cls, folder: str | os.PathLike[str] | None = None, device: str = "cpu") -> "Model":
        folder = model_folder(folder)
        description = Description.read(folder)
        description.require_code()
        model = cls(description, build_network(description.policy, description.rules), Locator())
        for network, name in ((model.agents, AGENTS), (model.locator, LOCATOR)):
            load_weights(network, folder / name)
            for_inference(network, device)
        if isinstance(model.agents, DefaultNetwork) and device == "cpu" and has_bfloat16(torch.device(device)):
            for part in model.agents.encoder.children():
                part.bfloat16()
        return model
