"""Finds the kernels' hot loops in compiled objects and runs them through llvm-mca's pipeline models.

Every figure is a model's: all data is in the first-level cache and every branch is predicted.
Fails if a NEON loop spills a vector or a convolution falls below its share of the FMA pipes.
"""

import argparse
import json
import re
import subprocess
import sys
from collections import deque
from pathlib import Path
from typing import NamedTuple

MIN_FMA_SHARE = 0.85
ITERATIONS = 200  # enough to hide the time that the pipeline takes to fill


class Kernel(NamedTuple):
    name: str
    elem: str
    source: str
    function: str  # part of the symbol
    work: str  # the mnemonic that the loop exists for
    min_share: float = 0


class Isa(NamedTuple):
    triple: str
    cpus: dict[str, str]  # llvm-mca's name, and ours
    jump: str
    branch: str
    arithmetic: str
    load: str
    spill: str
    kernels: list[Kernel]


ISAS = {
    "neon": Isa(
        triple="aarch64",
        cpus={"neoverse-n1": "N1", "neoverse-v1": "V1", "neoverse-v2": "V2", "tsv110": "Kunpeng 920"},
        jump=r"(b|br|ret)( |$)",
        branch=r"(b|b\.\w+|[ct]bn?z) ",
        arithmetic=r"(f(?!mov)|bfdot|bfmmla|sdot|smmla)",
        load=r"ld",
        spill=r"(ld|st)\w+ (\{ )?[qdsv]\d.*\[(sp|x29)",
        kernels=[
            Kernel("convolution", "f32", "conv", "convolve", "fmla", MIN_FMA_SHARE),
            Kernel("convolution, bf16 dot", "bf16_dot", "conv", "convolve", "bfdot", MIN_FMA_SHARE),
            Kernel("convolution, BFMMLA", "bf16_mmla", "conv", "convolve", "bfmmla", MIN_FMA_SHARE),
            Kernel("convolution, SDOT", "sdot", "conv", "convolve", "sdot", MIN_FMA_SHARE),
            Kernel("convolution, I8MM", "i8mm", "conv", "convolve", "smmla", MIN_FMA_SHARE),
            Kernel("Winograd products", "f32", "winograd", "winograd_multiply", "fmla", MIN_FMA_SHARE),
            Kernel("weight gradient", "f32", "conv_backward", "outer", "fmla"),
            Kernel("epilogue", "f32", "conv_epilogue", "epilogue", "fmla"),
            Kernel("sampling", "f32", "blend", "blend", "fmla"),
            Kernel("sampling, fp16", "f16", "blend", "blend", "fmla"),
            Kernel("sampling gradient", "f32", "gradients", "sample_gradients", "fmla"),
            Kernel("softmax's exp", "f32", "softmax", "exp_scores", "fmla"),
            Kernel("scatter max", "f32", "scatter", "reduce", "fmax"),
            Kernel("scatter sum", "f32", "scatter", "reduce", "fadd"),
            Kernel("ger", "f32", "ger", "ger", "fmla"),
        ],
    ),
    "avx2": Isa(
        triple="x86_64",
        cpus={"znver3": "Zen 3"},
        jump=r"(jmp|ret)",
        branch=r"j\w+ ",
        arithmetic=r"vfmadd",
        load=r"v(mov|broadcast)\w+ [^%]*\(",
        spill=r"v.*\(%rsp\)",
        kernels=[Kernel("convolution", "f32", "conv", "convolve", "vfmadd")],
    ),
}
OLDER_CPUS, NEWER_FEATURES = {"neoverse-n1", "tsv110"}, {"bf16_dot", "bf16_mmla", "i8mm"}

Code = dict[int, str]  # instructions by address
Graph = dict[int, list[int]]  # the addresses that may follow each


def run(*command: str, stdin: str = "") -> str:
    result = subprocess.run(command, input=stdin, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")
    return result.stdout


def disassemble(path: Path, function: str) -> Code:
    code, inside = {}, False
    for line in run("llvm-objdump-19", "--disassemble", "--no-show-raw-insn", str(path)).splitlines():
        if symbol := re.fullmatch(r"\w+ <(.*)>:", line):
            inside = function in symbol[1]
        elif inside and (instruction := re.match(r" *([0-9a-f]+):\s+(.*?)\s*(<.*|//.*|# .*)?$", line)):
            code[int(instruction[1], 16)] = " ".join(instruction[2].split())
    return code


def successors(code: Code, isa: Isa) -> Graph:
    addresses = list(code)
    graph = {}
    for i, (address, text) in enumerate(code.items()):
        graph[address] = [] if re.match(isa.jump, text) else addresses[i + 1 : i + 2]
        if re.match(isa.branch, text) and (target := re.search(r" (0x[0-9a-f]+)$", text)):
            graph[address].append(int(target[1], 16))
    return graph


def search(graph: Graph, start: int, barrier: int | None = None) -> dict[int, int]:
    """What `start` leads to without passing `barrier`, nearest first, each with the step before it."""
    previous: dict[int, int] = {}
    queue = deque([start])
    while queue:
        address = queue.popleft()
        for following in graph.get(address, []):
            if following not in previous and following != barrier:
                previous[following] = address
                queue.append(following)
    return previous


def innermost_loops(graph: Graph, starts: list[int]) -> list[list[int]]:
    """The shortest way round each innermost loop that holds one of `starts`, however its blocks are laid out."""
    distance = {address: i for i, address in enumerate(search(graph, min(graph)))}
    cycles: list[list[int]] = []
    for start in starts:
        if (
            start in distance
            and not any(start in cycle for cycle in cycles)
            and start in (back := search(graph, start))
        ):
            cycle = [start]
            while back[cycle[0]] != start:
                cycle.insert(0, back[cycle[0]])
            head = cycle.index(min(cycle, key=distance.__getitem__))
            cycles.append(cycle[head:] + cycle[:head])

    reverse: Graph = {address: [] for address in graph}
    for address, targets in graph.items():
        for target in targets:
            reverse.setdefault(target, []).append(address)
    heads = {cycle[0] for cycle in cycles}
    return [cycle for cycle in cycles if heads.isdisjoint(search(reverse, cycle[-1], barrier=cycle[0]))]


def matching(pattern: str, loop: list[str]) -> list[str]:
    return [text for text in loop if re.match(pattern, text)]


def hot_loops(code: Code, isa: Isa, work: str) -> list[list[str]]:
    """A kernel has a loop for each width. The widest, which large inputs run, comes first."""
    starts = [address for address, text in code.items() if text.startswith(work)]
    cycles = innermost_loops(successors(code, isa), starts) if starts else []
    loops = [[code[address] for address in cycle] for cycle in cycles]
    return sorted(loops, key=lambda loop: (-len(matching(work, loop)), len(loop)))


def model(loop: list[str], isa: Isa, cpu: str) -> tuple[float, float]:
    """The cycles that the arithmetic alone and the loads alone must take, as shares of the whole loop's."""
    parts = [loop, matching(isa.arithmetic, loop), matching(isa.load, loop)]
    source = "".join("\n".join(["# LLVM-MCA-BEGIN", *part, "# LLVM-MCA-END\n"]) for part in parts)
    options = [f"-mtriple={isa.triple}", f"-mcpu={cpu}", f"-iterations={ITERATIONS}", "--json"]
    regions = json.loads(run("llvm-mca-19", *options, stdin=source))["CodeRegions"]
    whole, arithmetic, loads = (region["SummaryView"] for region in regions)
    cycles = whole["TotalCycles"] / ITERATIONS
    return arithmetic["BlockRThroughput"] / cycles, loads["BlockRThroughput"] / cycles


def report(build: Path, name: str, show: str | None) -> list[str]:
    """Prints one ISA's table, and returns what falls short."""
    isa, faults = ISAS[name], []
    print(f"\n{name}, modelled by llvm-mca: share of the floating-point pipes / of the load pipes\n")
    print(f"| loop | instructions | vector spills | {' | '.join(isa.cpus.values())} |")
    print("|---" * (3 + len(isa.cpus)) + "|")
    for kernel in isa.kernels:
        (path,) = build.glob(f"src/libkernels-{name}-{kernel.elem}.a.p/*_kernels_{kernel.source}.c.o")
        loops = hot_loops(disassemble(path, kernel.function), isa, kernel.work)
        if not loops:
            sys.exit(f"{path} has no loop with {kernel.work} in a function named like {kernel.function}")
        loop = loops[0]
        spills = [text for width in loops for text in matching(isa.spill, width)]
        faults += [f"{kernel.name} spills: {text}" for text in spills]
        cells = [kernel.name, str(len(loop)), str(len(spills))]
        for cpu, title in isa.cpus.items():
            if kernel.elem in NEWER_FEATURES and cpu in OLDER_CPUS:
                cells.append("lacks it")
                continue
            arithmetic, loads = model(loop, isa, cpu)
            cells.append(f"{arithmetic:.0%} / {loads:.0%}")
            if arithmetic < kernel.min_share:
                faults.append(f"{kernel.name} uses {arithmetic:.0%} of {title}'s pipes, under {kernel.min_share:.0%}")
        print(f"| {' | '.join(cells)} |")
        if kernel.name == show:
            print(*loop, sep="\n", file=sys.stderr)
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", nargs="+", type=Path, metavar="BUILD", help="a Meson build directory, for release")
    names = [kernel.name for kernel in ISAS["neon"].kernels]
    parser.add_argument("--show", choices=names, metavar="LOOP", help="also list that loop's instructions on stderr")
    arguments = parser.parse_args()
    faults = []
    for build in arguments.builds:
        built = [name for name in ISAS if (build / f"src/libkernels-{name}-f32.a.p").is_dir()]
        if not built:
            parser.error(f"{build} holds no NEON or AVX2 kernels")
        faults += report(build, built[0], arguments.show)
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
