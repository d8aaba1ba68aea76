"""Where users, and the pickles in checkpoints, find the algorithm's config."""

from carotid_marl.training.algorithm import APRILConfig, to_shared_module

__all__ = ["APRILConfig", "to_shared_module"]
