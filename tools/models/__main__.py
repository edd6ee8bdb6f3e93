"""Has well-known LiDAR models predict and take a training step, from unedited checkouts, and prints their times."""

import argparse
import importlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

from .case import Case, share_kept

# Each is a module here, with MODELS and build(checkout, name, data) -> Case. It imports its framework only in build().
FRAMEWORKS = {"openpcdet": "OpenPCDet", "mmdetection3d": "mmdetection3d", "pointcept": "Pointcept"}


def timed(case: Case, model: torch.nn.Module) -> tuple[tuple[torch.Tensor, ...], float]:
    """The second prediction, and its seconds."""
    for _ in range(2):
        np.random.seed(0)  # for the models that sample their points
        start = time.perf_counter()
        results = torch.no_grad()(case.predict)(model, case.points)
    return results, time.perf_counter() - start


def measure(framework: str, checkout: Path, name: str, data: Path) -> dict[str, float]:
    from lanewise.torch import sparsify

    torch.manual_seed(0)
    case = importlib.import_module(f"models.{framework}").build(checkout, name, data)
    case.calibrate()
    results, seconds = timed(case, case.model)
    if not len(results[0]) or not all(each.isfinite().all() for each in results):
        sys.exit("its prediction is empty or not finite")
    same, sparsified = timed(case, sparsify(case.model))
    figures = {"results": len(results[0]), "predict": seconds, "sparsified": sparsified}

    start = time.perf_counter()
    case.model.train()
    loss = case.loss()
    loss.backward()
    torch.optim.SGD(case.model.parameters(), 1e-4).step()
    trained = time.perf_counter()
    gradients = [each.grad for each in case.model.parameters() if each.grad is not None]
    if not all(each.isfinite().all() for each in (loss, *gradients)) or not any(each.any() for each in gradients):
        sys.exit("its gradients are zero or not finite")
    return figures | {"same": share_kept(same, results), "train": trained - start}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/models", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help="default: all")
    for framework in FRAMEWORKS:
        parser.add_argument(f"--{framework}", type=Path, metavar="CHECKOUT")
    parser.add_argument("--data", type=Path, default=os.environ.get("LANEWISE_DATA"), help="default: LANEWISE_DATA")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    checkouts = {each: getattr(args, each).resolve() for each in FRAMEWORKS if getattr(args, each)}
    if not checkouts or not args.data:
        parser.error("give a checkout, and the folder of scans")
    if args.here:
        return print(json.dumps(measure(*checkouts.popitem(), args.names[0], args.data.resolve())))

    models = [(each, name) for each in checkouts for name in importlib.import_module(f"models.{each}").MODELS]
    for name in set(args.names) - {name for _, name in models}:
        parser.error(f"there is no model {name}; the models are {', '.join(name for _, name in models)}")
    print("| framework | model | boxes or points | predict | after `sparsify` | the same | training step |")
    print("|---|---|--:|--:|--:|--:|--:|")
    failed = False
    for framework, name in (each for each in models if not args.names or each[1] in args.names):
        # Each has a process of its own, started as a user would start theirs.
        command = ["-m", "models", "--here", f"--{framework}={checkouts[framework]}", f"--data={args.data}", name]
        done = subprocess.run([sys.executable, "-m", "lanewise.torch", *command], capture_output=True, text=True)
        if done.returncode:
            failed, cells = True, "failed | | | |"
            print(done.stderr, file=sys.stderr)
        else:
            form = "{results:,} | {predict:.2f} s | {sparsified:.2f} s | {same:.1%} | {train:.1f} s"
            cells = form.format(**json.loads(done.stdout.splitlines()[-1]))
        print(f"| {FRAMEWORKS[framework]} | {name} | {cells} |", flush=True)
    sys.exit(failed)


main()
