"""Run every benchmark, or those named, each in a process of its own."""

import argparse
import subprocess
import sys

NAMES = (
    *("training", "training_limits", "extraction", "loading", "gray_matter", "interface"),
    *("ridge", "whole_brain", "calibration", "study", "sites", "consortium", "memory", "readers"),
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
parser.add_argument("--quick", action="store_true", help="small sizes, to try them out")
options = parser.parse_args()
if unknown := set(options.names) - set(NAMES):
    parser.error(f"no benchmark is named {unknown.pop()}")
failed = []
for name in options.names or NAMES:
    print(f"\n## {name}\n", flush=True)
    command = [sys.executable, "-m", f"benchmarks.{name}", *["--quick"] * options.quick]
    if subprocess.run(command, check=False).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
