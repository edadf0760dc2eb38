import argparse
import importlib

from worker.sandbox.namespaces import start_loopback

PARTS = ("peers", "failures", "scale", "parallel", "page", "quality")

parser = argparse.ArgumentParser(prog="scripts/bench")
parser.add_argument("parts", nargs="*", metavar="|".join(PARTS), help="all of them, unless some are named")
parser.add_argument("--runs", type=int, default=5)
parser.add_argument("--only", default="", help="a pattern for the names of the cases")
options = parser.parse_args()
if unknown := set(options.parts).difference(PARTS):
    parser.error(f"there is no part {min(unknown)}")
start_loopback()
for part in options.parts or PARTS:
    print(f"\n## {part}\n", flush=True)
    importlib.import_module(f"bench.{part}").main(options)
