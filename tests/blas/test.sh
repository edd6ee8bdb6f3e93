#!/usr/bin/env bash
# Runs Netlib's sblat2, from Debian's libblas-test, on each ISA with the adapter as its SGER: test.sh LIBSGER
set -euo pipefail

adapter=$(realpath "$1")
tester=$(echo /usr/lib/*/blas/xblat2s)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
failed=0

# Netlib's own settings with every other routine turned off, and then again with sizes up to its largest, 65.
sed -E '/^SGER /!s/^(S[A-Z0-9]+ +)T/\1F/' "${tester%/*}/sblat2.in" >standard.in
sed -E 's/^[0-9]+( +NUMBER OF VALUES OF N)/9\1/; s/^[0-9 ]+( VALUES OF N)/0 1 7 8 17 33 63 64 65\1/' standard.in >large.in

# An ISA that this CPU lacks leaves the best one in use.
for isa in generic neon avx2 avx512; do
    for settings in standard.in large.in; do
        rm -f sblat2.out
        LANEWISE_ISA=$isa LD_PRELOAD=$adapter "$tester" <"$settings" >calls.txt 2>&1 || true
        if ! { grep -q 'SGER  *PASSED THE TESTS OF ERROR-EXITS' sblat2.out &&
            grep -q 'SGER  *PASSED THE COMPUTATIONAL TESTS' sblat2.out && grep -q 'called [1-9]' calls.txt; }; then
            failed=1
            echo "FAILED: $isa, $settings"
            cat calls.txt sblat2.out
        fi
    done
done
exit "$failed"
