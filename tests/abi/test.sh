#!/usr/bin/env bash
# Holds the libraries in a directory, built with debug information, to the released ABI: test.sh DIRECTORY [--record]
set -euo pipefail

libraries=$(realpath "$1")
here=$(dirname "$(realpath "$0")")
include=$here/../../include
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

die() {
    echo "$*" >&2
    exit 1
}

for name in lanewise lanewise-openmp; do
    "$here/compare.py" "$here/$name.abi" "$libraries/lib$name.so" "${@:2}"
done
cc -fsyntax-only -Wpadded -Werror -I"$include" "$here/constants.c"

# What is exported is what the headers declare, and even the archive's own symbols have the prefix.
diff <(grep -ohP '^LW_API .*?\Klw_\w+(?=\()' "$include"/lanewise/*.h | sort) \
    <(nm -DP --defined-only "$libraries"/liblanewise{,-openmp}.so | awk '$2 ~ /^[B-Z]$/ {sub(/@.*/, ""); print $1}' | sort) ||
    die "the exported symbols are not those of the headers"
! nm -gP --defined-only "$libraries"/liblanewise{,-openmp}.a | grep -vE '^(lw_|$)|:$' || die "those symbols lack the prefix"
! objdump -p "$libraries/liblanewise.so" | grep NEEDED | grep -vE ' (lib[cm]\.so|ld-linux)' || die "the core needs more than libc"

cc "$here/old_caller.c" -L"$libraries" -llanewise -o old_caller
LD_LIBRARY_PATH=$libraries ./old_caller || die "a caller with a shorter struct got a wrong result"

# The comparison itself is tested on a library of one function. edited SED_SCRIPT builds it with an edited header.
edited() {
    cp "$include"/lanewise/{core,ger}.h .
    printf '#include "ger.h"\nlw_status lw_ger(const lw_context *context, const lw_ger_args *args) { return 0; }\n' >one.c
    sed -i -E "$1" ger.h one.c
    cc -g -shared -fPIC one.c -o one.so
}

append='s/^\} lw_ger_args/int64_t more;\n&/'
swap='s/ rows;/ other;/; s/ cols;/ rows;/; s/ other;/ cols;/'
edited ''
"$here/compare.py" one.abi one.so --record
for edit in "$append" 's/^lw_status/int lw_more(void) { return 0; }\n&/'; do
    edited "$edit"
    "$here/compare.py" one.abi one.so >/dev/null || die "this was taken for a break: $edit"
done
for edit in "$swap" "$append; $swap" 's/double alpha/int64_t more; &/' 's/double alpha/int64_t alpha/' \
    's/x_stride/incx/' '/reserved/d' 's/lw_ger\(/lw_other(/' 's/\*args\)/*args, int more)/'; do
    edited "$edit"
    [[ $("$here/compare.py" one.abi one.so 2>&1) == *"breaks the ABI"* ]] || die "this break went unseen: $edit"
done
