"""`lanewise check`: from a device's dump to a verdict."""

import itertools
import math
import operator
from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
import typer

from .._arrays import Array, Shape, dtype_name
from ._call import Call, Files, Op, Settings, split_pairs
from ._common import BadInput, Isa, Json, Threads, configure, print_json, print_table
from ._difference import measure
from ._files import Source
from ._tolerance import choose_tolerance


def _infer_taps(call: Call, dump: Array) -> None:
    """On the NPU, the kernel's volume shows only in the size of the output."""
    if call.op == "subm_conv_grad_im2col" and "grad_out" in call.sources:
        taps = dump.size // max(call.arguments["grad_out"].size, 1)
        call.arguments.setdefault("kernel_size", [max(taps, 1)])


def _shaped_like(name: str, dump: Array, shape: Shape) -> Array:
    """A dump may have neighbouring axes merged, as [N * K, C] for [N, K, C], but not swapped."""
    theirs, ours = ({1, *itertools.accumulate(sizes, operator.mul)} for sizes in (dump.shape, shape))
    if dump.size != math.prod(shape) or not theirs <= ours:
        raise BadInput(f"the dump of {name} has shape {list(dump.shape)}, but the result has shape {list(shape)}")
    return dump.reshape(shape)


def _defined_bits(call: Call, mask: Array) -> Array:
    """A mask as [rows, channels], without the padding bits and dropped rows where the NPU leaves garbage."""
    if mask.dtype.itemsize != 1:
        raise BadInput(f"the dump of compare_mask is {dtype_name(mask.dtype)}, but must be uint8")
    starts, rows = call.arguments["prefix_sum"], np.asarray(call.arguments["argsort"])
    bits = np.unpackbits(mask.view(np.uint8), axis=1, bitorder="little")[:, : call.arguments["feats"].shape[1]]
    bits[rows[: starts[0]] if len(starts) else slice(None)] = 0
    return bits


def _print_report(report: dict[str, Any]) -> None:
    rule = f"{report['atol']:g} absolute or {report['rtol']:g} relative" if report["atol"] or report["rtol"] else "none"
    if report["scaled_by_terms"]:
        rule += ", or the rounding of an element's terms"
    print(f"{report['name']}: {'ok' if report['passed'] else 'DIFFERS'}, {report['dtype']} {report['shape']}")
    print(f"  tolerance               {rule}")
    print(f"  largest absolute error  {report['max_abs_error']:.3g}")
    print(f"  largest relative error  {report['max_rel_error']:.3g}")
    print(f"  outside the tolerance   {report['mismatches']} of {report['elements']}", end=" ")
    print(f"({100 * report['mismatch_share']:.3g}%)")
    if runs := [
        f"{r['first']} to {r['last']}" if r["first"] != r["last"] else str(r["first"]) for r in report["wrong_rows"]
    ]:
        more = report["wrong_runs"] - len(runs)
        print(f"  wrong rows              {', '.join(runs)}{f', and {more} more runs' if more else ''}")
    print(f"  NaN mismatches          {report['nan_mismatches']}\n")
    if report["worst"]:
        formats = {"position": "", "device": ".10g", "lanewise": ".10g", "error": ".3g", "allowed": ".3g"}
        rows = [[format(element[key], spec) for key, spec in formats.items()] for element in report["worst"]]
        print_table(list(formats), rows, title="Worst elements")
        print()


def check(
    op: Op,
    expect: Annotated[list[str], typer.Option(metavar="NAME=FILE", help="The device's result. A single one is 'out'.")],
    files: Files = None,
    settings: Settings = None,
    rtol: Annotated[float | None, typer.Option(help="Relative tolerance.", show_default="by type")] = None,
    atol: Annotated[float | None, typer.Option(help="Absolute tolerance.", show_default="by type")] = None,
    max_mismatch: Annotated[float, typer.Option(metavar="SHARE", help="The share of elements that may miss.")] = 0.0,
    as_json: Json = False,
    threads: Threads = None,
    isa: Isa = None,
) -> None:
    """Compare a device's output with ours. Exits with 1 if they differ."""
    configure(threads, isa)
    for option, value in (("--rtol", rtol), ("--atol", atol)):
        if value is not None and not 0 <= value < math.inf:
            raise BadInput(f"{option} is {value}, but must be finite and at least 0")
    if not 0 <= max_mismatch <= 1:
        raise BadInput(f"--max-mismatch is {max_mismatch}, but must be a share from 0 to 1")

    call = Call(op, files, settings)
    dumps = {name: Source.parse(text).load() for name, text in split_pairs(expect).items()}
    _infer_taps(call, next(iter(dumps.values())))
    results = call.results()

    reports: list[dict[str, Any]] = []
    for name, dump in dumps.items():
        position = call.position(name, results)
        ours = list(results.values())[position]
        dump = _shaped_like(name, dump, ours.shape)
        if name == "compare_mask":
            dump, ours = _defined_bits(call, dump), _defined_bits(call, ours)
        tolerance = choose_tolerance(call, position, ours, rtol, atol)
        difference = measure(dump, ours, tolerance)
        share = difference.mismatches / max(difference.elements, 1)
        reports.append(
            {
                "name": name,
                "passed": share <= max_mismatch,
                "dtype": "bits" if name == "compare_mask" else dtype_name(ours.dtype),
                "shape": list(ours.shape),
                "rtol": tolerance.rtol,
                "atol": tolerance.atol,
                "scaled_by_terms": tolerance.by_terms is not None,
                "mismatch_share": share,
                **asdict(difference),
            }
        )

    passed = all(report["passed"] for report in reports)
    if as_json:
        print_json({"operator": call.op, "passed": passed, "max_mismatch": max_mismatch, "results": reports})
    else:
        for report in reports:
            _print_report(report)
        print(f"{call.op}: {'PASS' if passed else 'FAIL'}")
    if not passed:
        raise typer.Exit(1)
