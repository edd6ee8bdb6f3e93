"""Times every operator beside its peers and the machine's limits, and prints the scorecard."""

import argparse
import dataclasses
import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

import lanewise

from . import (
    aggregation,
    attention,
    boxes,
    c_only,
    convolution,
    detectors,
    encoders,
    installed,
    int8,
    messages,
    native,
    points,
    reductions,
    report,
    scaling,
    timing,
)
from .figures import Figure

ROOT = Path(__file__).resolve().parents[2]
ROWS = {
    "detectors": detectors.detectors,
    "conv": convolution.forward,
    "conv-backward": convolution.backward,
    "pointwise": convolution.pointwise,
    "map": convolution.kernel_map,
    "palette": convolution.palette,
    "encoders": encoders.encoders,
    "int8": int8.int8,
    "im2col": convolution.im2col,
    "aggregation": aggregation.forward,
    "aggregation-backward": aggregation.backward,
    "attention": attention.attention,
    "softmax": reductions.softmax_by_index,
    "softmax-ptr": reductions.softmax_by_ptr,
    "scatter": reductions.scatter,
    "scatter-index": messages.scatter,
    "gather": messages.gather,
    "gat": messages.graph_attention,
    "voxelize": encoders.voxelize,
    "knn": points.nearest,
    "farthest": points.farthest,
    "ball": points.balls,
    "boxes": boxes.suppression,
    "ger": c_only.ger,
    "avx2": convolution.avx2,
    "generic": c_only.plain,
    "halves": c_only.halves,
    "threads": c_only.threads,
    "pool": encoders.outside_pool,
    "tiny": c_only.tiny,
    "cliffs": c_only.cliffs,
    "workspace": c_only.workspace,
    "scaling": scaling.tenfold,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; default: all")
    parser.add_argument("--quick", action="store_true", help="take few samples, for rough figures")
    parser.add_argument("--json", type=Path, default=ROOT / "build/bench.json", help="default: build/bench.json")
    parser.add_argument(
        "--update-docs", action="store_true", help="run all but scaling, and rewrite docs/performance.md"
    )
    args = parser.parse_args()
    for row in args.rows:
        if row not in ROWS:
            parser.error(f"there is no row named {row}; the rows are {', '.join(ROWS)}")
    if args.update_docs and (args.rows or args.quick):
        parser.error("--update-docs takes no rows, and no --quick")
    if not args.json.parent.is_dir():
        parser.error(f"--json: there is no folder {args.json.parent}")
    return args


def describe_run(args: argparse.Namespace) -> dict[str, Any]:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    cpu = {key.strip(): value.strip() for key, _, value in lines}
    name = cpu.get("model name", platform.machine())
    if "cpu family" in cpu:
        name += f" (family {cpu['cpu family']}, model {cpu['model']})"
    data = os.environ.get("LANEWISE_DATA")
    flags = ["--quick"] * args.quick + ["--update-docs"] * args.update_docs
    return {
        "cpu": f"{name}, {len(os.sched_getaffinity(0))} logical CPUs",
        "version": lanewise.info()["version"],
        "isa": lanewise.info()["isa"],
        "command": " ".join(["LANEWISE_DATA=DIR"] * bool(data) + ["scripts/bench", *args.rows, *flags]),
        "inputs": "real scans, cameras and PubMed" if data else native.text(native.bridge.dataset_origin()),
        "peers": installed.versions,
    }


def measure(row: str, args: argparse.Namespace) -> Iterable[Figure]:
    """A row whose peer is mmcv runs in the environment that has it."""
    python = os.environ["LANEWISE_MMCV_PYTHON"]
    if row not in ("attention", "boxes", "detectors") or python == sys.executable:
        return ROWS[row]()
    command = [python, "-m", "peers", row, f"--json={args.json}", *["--quick"] * args.quick]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        sys.exit(done.stderr)
    run = json.loads(args.json.read_text())
    installed.versions["mmcv"] = run["peers"]["mmcv"]
    return [
        Figure(**{each.name: record[each.name] for each in dataclasses.fields(Figure)}) for record in run["figures"]
    ]


def main() -> None:
    args = parse_arguments()
    torch.set_num_threads(1)
    lanewise.set_num_threads(1)
    if args.quick:
        timing.effort = timing.Effort(least_rounds=1, most_rounds=7, seconds=0.1, scans=5)

    rows = args.rows or [row for row in ROWS if row != "scaling" or not args.update_docs]
    run, figures, records = describe_run(args), [], []
    start = time.monotonic()
    for number, row in enumerate(rows, 1):
        print(f"[{number}/{len(rows)}, {time.monotonic() - start:.0f} s] {row}", file=sys.stderr)
        try:
            for figure in measure(row, args):
                print("   ", report.line(figure), file=sys.stderr)
                figures.append(figure)
                records.append({"row": row, **dataclasses.asdict(figure), "verdict": figure.verdict})
        except timing.Disagreement as error:
            sys.exit(f"bench: {error}")

    args.json.write_text(json.dumps({**run, "figures": records}, indent=1) + "\n")
    print(report.scorecard(run, figures))
    if args.update_docs:
        report.update_page(ROOT / "docs/performance.md", run, figures)


main()
