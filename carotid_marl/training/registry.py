"""The names that Ray Tune knows this project by."""

from ray import tune

from carotid_marl.training.algorithm import APRIL
from carotid_marl.training.rllib_env import ENV_NAME, RLlibEnv
from carotid_marl.training.stock import to_own_module

__all__ = ["RLlibEnv", "register", "to_own_module"]  # Format 1 checkpoints look for the other two here.


def register() -> None:
    """Registers the algorithm `APRIL` and the environment `carotid_v0`."""
    tune.register_trainable("APRIL", APRIL)
    tune.register_env(ENV_NAME, RLlibEnv)
