"""The environment under the name that PettingZoo's own have: `from carotid_marl import carotid_v0`."""

from carotid_marl.env.pettingzoo_env import env, parallel_env

__all__ = ["env", "parallel_env"]
