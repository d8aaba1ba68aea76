"""`python -m carotid_marl.training` is the `rllib` command, for a cluster that runs the package from a working dir."""

from carotid_marl.cli.rllib import main

if __name__ == "__main__":
    raise SystemExit(main())
