"""`python -m carotid_marl`."""

from carotid_marl.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
