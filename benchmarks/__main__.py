"""All the benchmarks, one after the other."""

import argparse
import subprocess
import sys

QUICK = {
    "accuracy": "--count 16",
    "loops": "--count 2",
    "speed": "--only-first",
    "training": "--parts smoke",
    "comparisons": "--updates 4 --seeds 1 --frames 8",
    "prior": "--steps 500 --seeds 1 --frames 4",
    "ties": "--steps 2000 --frames 16",
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="at sizes that only show that each one runs")
quick = parser.parse_args().quick
for name, sizes in QUICK.items():
    print(f"\n## benchmarks.{name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *sizes.split() * quick], check=True)
