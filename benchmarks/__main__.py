"""All the benchmarks, one after the other."""

import subprocess
import sys

for name in ("accuracy", "loops", "speed", "training", "comparisons", "prior"):
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
