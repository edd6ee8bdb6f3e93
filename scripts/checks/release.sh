# shellcheck shell=bash
# Checks on what users get.
# shellcheck source=scripts/aarch64.sh
source "$(dirname "${BASH_SOURCE[0]}")/../aarch64.sh"

# abi [--record]. The kernels are no part of the ABI, so the quickest build of them will do.
abi() {
    local directory=build/check/abi
    need_toolchain abigail-tools python3
    configure "$directory" --buildtype=debug -Disas=generic --auto-features=disabled -Dopenmp=enabled
    build "$directory"
    tests/abi/test.sh "$directory/src" "$@"
}

step_abi() {
    abi
}

step_abi-record() {
    abi --record
}

step_install() {
    need cmake make libpthreadpool-dev
    build_release all
    quietly tests/install/test.sh build
}

# The tests, on libraries that were built with a parent's flags. Loading them must not flush the host's subnormals.
step_fast-math() {
    local directory=build/check/fast-math
    build_release tests/lanewise-tests
    CFLAGS='-Ofast -ffast-math -ffp-contract=fast' configure "$directory" -Disas=generic --auto-features=disabled \
        -Dopenmp=enabled
    build "$directory"
    LD_LIBRARY_PATH=$directory/src quietly build/tests/lanewise-tests openmp '*voxelize' points boxes softmax
}

step_demo() {
    quietly scripts/demo
}

# Each case runs once, to show that it still works. Nothing is judged by its time.
step_bench() {
    build_release bench/lanewise-bench
    quietly build/bench/lanewise-bench --benchmark_min_time=0
}

# runs_onnx_files: in the scratch environment of step_packages.
runs_onnx_files() {
    quietly env/bin/python "$root"/tests/python/onnx/replay.py "$root"/tests/python/onnx/stored/*.onnx
}

# The sdist holds the last commit, and the wheel is built from it. The NumPy tests and the stored ONNX files then run on
# that wheel, outside the checkout, and the command runs without its extra and with it. Last come a git URL and an editable
# install. This is about the packages, so the builds are not optimized.
step_packages() {
    local source
    need_toolchain git
    venv build/env/packages build
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    quietly build/env/packages/bin/python -m build -Csetup-args=-Doptimization=0 --outdir "$scratch"
    venv "$scratch/env" "$scratch"/lanewise-*-py3-none-linux_*.whl pytest onnxruntime
    cd "$scratch"
    unset LANEWISE_BUILD_DIR LANEWISE_ISA PYTHONPATH
    quietly env/bin/python -m pytest -q "$root"/tests/python/{installed.py,test_numpy_operators.py}
    runs_onnx_files
    [[ $(env/bin/lanewise info 2>&1) == *"needs the 'cli' extra"* ]] || die "the command did not ask for its extra"
    quietly env/bin/python -m pip install "$(echo lanewise-*.whl)[cli]"
    quietly env/bin/lanewise bench --plot bench.png
    [[ -s bench.png ]] || die "lanewise bench drew no chart"
    git clone --quiet "$root" clone
    for source in "git+file://$root" --editable=clone; do
        quietly env/bin/python -m pip uninstall --yes lanewise
        quietly env/bin/python -m pip install --config-settings=setup-args={-Disas=generic,-Doptimization=0} "$source"
        runs_onnx_files
    done
}
