"""The `carotid-marl` and `rllib` commands."""
