# shellcheck shell=bash
# The C tests and the fuzzer under the sanitizers.
# shellcheck source=scripts/aarch64.sh
source "$(dirname "${BASH_SOURCE[0]}")/../aarch64.sh"

need_clang() {
    need_toolchain libcmocka-dev clang-14 libclang-rt-14-dev
}

# instrument DIRECTORY C_FLAGS MESON_OPTION...
instrument() {
    configure "$1" -Doptimization=1 -Ddebug=false --werror -Disas="$(host_isas)" -Db_lundef=false \
        -Dc_args="-g1 -fno-sanitize-recover=all $2" --auto-features=disabled -Dtests=enabled "${@:3}"
}

# These runtimes do not start on a kernel that randomizes addresses with more bits than they knew of.
sanitized() {
    if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}

step_asan-gcc() {
    local directory=build/check/asan-gcc
    need_toolchain libcmocka-dev libcjson-dev
    instrument "$directory" '' -Db_sanitize=address,undefined -Dexamples=enabled -Dopenmp=enabled
    quietly sanitized meson test -C "$directory" --print-errorlogs lanewise-tests encoder programs
}

# The tests and the fuzzer share a build.
fuzz=build/check/asan-clang
build_asan_clang() {
    need_clang
    CC=clang-14 instrument "$fuzz" -fsanitize=fuzzer-no-link -Db_sanitize=address,undefined
    build "$fuzz" "$@"
}

step_asan-clang() {
    build_asan_clang tests/lanewise-tests
    quietly sanitized "$fuzz/tests/lanewise-tests"
}

# TSan cannot see into OpenMP's runtime, so these builds leave it out, and the tests' own pools bring the threads.
# Only the tests that start threads run, and on one ISA, since drivers alone split the work.
tsan() {
    local directory=build/check/tsan-$1
    CC=$2 instrument "$directory" '' -Db_sanitize=thread -Disas=generic
    build "$directory" tests/lanewise-tests
    TSAN_OPTIONS=halt_on_error=1 quietly sanitized "$directory/tests/lanewise-tests" context startup '*/*threads' '*/*refusals' '*/bad_*'
}

step_tsan-gcc() {
    need_toolchain libcmocka-dev
    tsan gcc gcc
}

step_tsan-clang() {
    need_clang
    tsan clang clang-14
}

# run_fuzzer ARGUMENT...: a failing input is saved in the build directory. To replay it, give it to the program.
run_fuzzer() {
    sanitized "$fuzz/tests/fuzz/lanewise-fuzz" -len_control=0 -max_len=128 -timeout=120 -verbosity=0 -print_funcs=0 \
        -artifact_prefix="$fuzz/" "$@"
}

step_fuzz() {
    build_asan_clang tests/fuzz/lanewise-fuzz
    quietly run_fuzzer -seed=1 -runs=25000
}

# The corpus is kept, so each run goes on from the last.
step_fuzz-long() {
    build_asan_clang tests/fuzz/lanewise-fuzz
    mkdir -p build/corpus
    run_fuzzer build/corpus -max_total_time="${LANEWISE_FUZZ_SECONDS:-1200}" -entropic_scale_per_exec_time=1 \
        -print_final_stats=1
}

# Prints the lines of src/ that the C tests do not reach. A kernel's line counts if any ISA and dtype does.
step_coverage() {
    local directory=build/check/coverage
    need_toolchain libcmocka-dev
    venv build/env/gcovr 'gcovr>=8.4'
    configure "$directory" -Doptimization=0 -Ddebug=false -Db_coverage=true -Dc_args=-fprofile-update=atomic \
        -Disas="$(host_isas)" --auto-features=disabled -Dtests=enabled -Dopenmp=enabled
    build "$directory" tests/lanewise-tests
    find "$directory" -name '*.gcda' -delete
    quietly "$directory/tests/lanewise-tests"
    build/env/gcovr/bin/gcovr --root . --filter src/ --merge-lines --merge-mode-functions=separate "$directory"
}
