"""Carotid lumen diameter and intima-media thickness from ultrasound, by multi-agent reinforcement learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from carotid_marl.api import measure
    from carotid_marl.env.pettingzoo_env import parallel_env

__version__ = "0.4.1"
__all__ = ["measure", "parallel_env"]

_HOMES = {"measure": "api", "parallel_env": "env.pettingzoo_env"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that commands that need no torch start quickly."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
