# shellcheck shell=bash
# Checks on CPUs that this machine is not.
# shellcheck source=scripts/aarch64.sh
source "$(dirname "${BASH_SOURCE[0]}")/../aarch64.sh"

aarch64=build/check/aarch64

# expect_demo ISA COMMAND...: an emulated demo must choose that ISA, pass, and print the native one's checksums.
expect_demo() {
    local output checksums
    build_release tools/demo/lanewise-demo
    checksums=$(build/tools/demo/lanewise-demo | grep '^Checksum:')
    output=$(unset LANEWISE_ISA && "${@:2}" 2>&1) || die "${*:2} failed:"$'\n'"$output"
    output=${output//$'\r'/}
    grep -qE "^ISA: +$1 " <<<"$output" || die "${*:2} did not choose $1:"$'\n'"$output"
    grep -qxF "$checksums" <<<"$output" || die "${*:2} did not print '$checksums':"$'\n'"$output"
}

step_old-x86() {
    on_x86 || { echo "skipped: this host does not build for x86" && return; }
    need qemu-user
    expect_demo generic qemu-x86_64 -cpu Nehalem build/tools/demo/lanewise-demo
    expect_demo generic qemu-x86_64 -cpu Haswell,-fma build/tools/demo/lanewise-demo
    expect_demo avx2 qemu-x86_64 -cpu Haswell build/tools/demo/lanewise-demo
}

# build_aarch64 DIRECTORY MESON_OPTION...
build_aarch64() {
    need_aarch64_toolchain qemu-user libcmocka-dev:arm64
    configure "$1" --buildtype=release --werror --auto-features=enabled -Dbenchmarks=disabled "${@:2}"
    build "$1"
}

# test_aarch64 DIRECTORY CPU [GROUP...]: the CPU must pass with none skipped.
test_aarch64() {
    local output
    output=$(unset LANEWISE_ISA && emulate "$2" "$1/tests/lanewise-tests" "${@:3}" 2>&1) || die "$2 failed:"$'\n'"$output"
    ! grep '^skipped:' <<<"$output" || die "$2 skipped tests"
    echo "${1##*/} as $2: $(tail -n 1 <<<"$output")"
}

# The oldest core, where anything past ARMv8.0 faults, runs the tests of kernels. Only the convolution differs on newer
# ones. The tests of drivers alone, and the generic kernels, which no ARM core chooses, are left to aarch64-all.
step_aarch64() {
    local cpu
    build_aarch64 "$aarch64" "${aarch64_options[@]}"
    LANEWISE_TEST_ISA=neon test_aarch64 "$aarch64" cortex-a53 '-*/*threads' '-*/*refusals' '-*/*never_fall'
    LANEWISE_TEST_ISA=neon test_aarch64 "$aarch64" max conv/shapes conv/int8_shapes conv/int8_sums_are_exact \
        conv/weights_packed_for_another_multiplier conv_backward/shapes
    for cpu in cortex-a72 neoverse-n1; do
        LANEWISE_TEST_ISA=neon test_aarch64 "$aarch64" "$cpu" conv/int8_shapes
    done
    torch_env
    build_release all
    LANEWISE_UNET="${qemu_aarch64[*]} -cpu neoverse-n1 $root/$aarch64/examples/unet" \
        quietly tests/python/run torch -k 'export_weights and runs_in'
    expect_demo neon emulate cortex-a53 "$aarch64/tools/demo/lanewise-demo"
    head -c 16 /dev/zero >"$aarch64/point.bin"
    [[ $(emulate max "$aarch64/tools/demo/lanewise-demo" "$aarch64/point.bin") == *"Features: bf16_dot"* ]] ||
        die "the newest core's features went unseen"
}

step_loops() {
    need llvm-19 python3
    build_aarch64 "$aarch64" "${aarch64_options[@]}"
    quietly python3 scripts/loops.py "$aarch64"
}

step_aarch64-all() {
    local clang=("${aarch64_options[@]}") directory cpu
    on_aarch64 || clang+=(--cross-file=scripts/aarch64-clang.ini)
    need clang-19
    build_aarch64 "$aarch64" "${aarch64_options[@]}"
    # Clang's OpenMP runtime for arm64 can't be installed beside the host's.
    CC=clang-19 build_aarch64 "$aarch64-clang" "${clang[@]}" -Dopenmp=disabled -Dexamples=disabled
    for directory in "$aarch64" "$aarch64-clang"; do
        for cpu in cortex-a53 neoverse-n1 max; do
            test_aarch64 "$directory" "$cpu"
        done
    done
}

# unpack_wheel WHEEL DIRECTORY: installs it there, whatever its platform.
unpack_wheel() {
    local tags=${1##*-}
    quietly build/env/wheel/bin/python -m pip install --no-deps --platform "${tags%%.*}" --target "$2" "$1"
}

# test_aarch64_wheel WHEEL: the NumPy tests, in Debian's arm64 Python.
test_aarch64_wheel() {
    local sysroot=$root/build/env/arm64 libraries=$root/build/env/arm64/usr/lib/aarch64-linux-gnu
    need qemu-user
    aarch64_sysroot "$sysroot" python3-numpy python3-pytest libgomp1
    unpack_wheel "$1" "$1.site"
    env -u LANEWISE_BUILD_DIR -u LANEWISE_ISA qemu-aarch64 -cpu neoverse-n1 -L "$sysroot" \
        -E "LD_LIBRARY_PATH=$sysroot/lib/aarch64-linux-gnu:$libraries:$libraries/blas:$libraries/lapack" \
        -E "PYTHONHOME=$sysroot/usr" -E "PYTHONPATH=$1.site" \
        "$sysroot/usr/bin/python3" -m pytest -q tests/python/{installed.py,test_numpy_operators.py}
}

step_aarch64-wheel() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    scripts/package-aarch64 "$scratch"
    test_aarch64_wheel "$scratch"/lanewise-*.whl
}
