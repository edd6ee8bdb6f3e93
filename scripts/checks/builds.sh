# shellcheck shell=bash
# What the checks share.
# shellcheck source=scripts/aarch64.sh
source "$(dirname "${BASH_SOURCE[0]}")/../aarch64.sh"

strict=build/check/strict

# Several steps share this build: everything, for release, with warnings as errors.
configure_strict() {
    need_toolchain g++ libcmocka-dev libbenchmark-dev libcjson-dev
    local onnxruntime_option=-Donnxruntime_include=
    if command -v micromamba >/dev/null; then onnxruntime_headers; fi
    configure "$strict" --buildtype=release --werror --auto-features=enabled "$onnxruntime_option"
}

build_strict() {
    configure_strict
    build "$strict" "$@"
}
