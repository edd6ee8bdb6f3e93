# shellcheck shell=bash
# Building for AArch64 and emulating it. An ARM host uses its own compiler and libraries.
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

on_aarch64() {
    [[ $(uname -m) == aarch64 ]]
}

aarch64_options=()
qemu_aarch64=(qemu-aarch64)
if ! on_aarch64; then
    aarch64_options+=("--cross-file=$root/scripts/aarch64.ini")
    qemu_aarch64+=(-L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=/usr/aarch64-linux-gnu/lib)
fi

# need_aarch64_toolchain [PACKAGE...]
need_aarch64_toolchain() {
    # Meson runs a test program as it sets up, which in a cross build takes the emulator.
    on_aarch64 || set -- gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user "$@"
    need_toolchain "$@"
}

# emulate CPU PROGRAM...: the variable is for the tests that start their own program again.
emulate() {
    MESON_EXE_WRAPPER="${qemu_aarch64[*]} -cpu $1" "${qemu_aarch64[@]}" -cpu "$@"
}

# aarch64_sysroot DIRECTORY PACKAGE...: unpacks Debian's arm64 packages there, with all that they depend on.
aarch64_sysroot() {
    local stamp=$1/script-options package
    [[ -f $stamp && $(<"$stamp") == "${*:2}" ]] && return
    mkdir -p "$1"/apt/{lists,archives}/partial
    local apt=(apt-get -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::status=/dev/null
        -o "Dir::State=$1/apt" -o "Dir::Cache=$1/apt" -o Debug::NoLocking=true)
    # One unreachable source fails the update, though the packages may come from another.
    "${apt[@]}" update >/dev/null 2>&1 || true
    quietly "${apt[@]}" install --yes --download-only --no-install-recommends "${@:2}" ||
        die "apt could not download for arm64: ${*:2}"
    for package in "$1"/apt/archives/*.deb; do
        dpkg --extract "$package" "$1"
    done
    echo "${*:2}" >"$stamp"
}
