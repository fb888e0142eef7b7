"""Benchmark the kernels: print a table, and write kernels.json and kernels.png. Needs Linux."""

import argparse
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from bench.kernels import report


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.kernels", description=__doc__)
    parser.add_argument("--output", type=Path, default=Path(".benchmarks"), help="a folder")
    parser.add_argument(
        "-k",
        default="",
        metavar="EXPRESSION",
        help="choose among one_core, sharing, growth, threads, memory, gpu and gradients with 'or'",
    )
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    path, here = args.output / "kernels.json", Path(__file__).parent
    files = [
        str(here / f"{name}.py") for name in ("one_core", "sharing", "sizes", "gpu", "gradients")
    ]
    options = ["-q", "-k", args.k, "--benchmark-quiet", f"--benchmark-json={path}"]
    with redirect_stdout(sys.stderr):
        status = pytest.main([*files, *options])
    if path.is_file() and (text := path.read_text()):
        run = json.loads(text)
        rows = report.results(run["benchmarks"])
        print(run["machine_info"]["cpu"].get("brand_raw", ""), report.table(rows), sep="\n")
        report.plot(rows, args.output / "kernels.png")
    return int(status)


if __name__ == "__main__":
    sys.exit(main())
