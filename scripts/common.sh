# shellcheck shell=bash
# What the scripts share. Sourcing it leaves the working directory alone, so a user's relative paths stay right.
set -euo pipefail

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
# The `cli` extra of pyproject.toml.
cli_packages=(typer rich matplotlib pypcd4 chardet)

# Decided here, since a job's standard input is never the terminal.
if [[ -t 0 ]]; then export LANEWISE_AT_TERMINAL=1; fi

# Jobs ignore Ctrl-C, so it is passed on to them.
trap 'kill 0' INT

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

on_x86() {
    [[ $(uname -m) == x86_64 ]]
}

# cpu_has FEATURE...
cpu_has() {
    local feature
    for feature; do
        grep -qw "$feature" /proc/cpuinfo || return
    done
}

# The ISAs that this machine runs, as Meson's option `isas` takes them.
host_isas() {
    printf generic
    if cpu_has asimd; then printf ,neon; fi
    if cpu_has avx2 fma f16c; then printf ,avx2; fi
    if cpu_has avx512{f,bw,dq,vl}; then printf ,avx512; fi
}

# need PACKAGE...: installs the Debian packages that are missing, and at a terminal asks first. NAME:ARCH enables
# that architecture.
need() {
    command -v dpkg-query >/dev/null ||
        die "this system has no apt. Install its equivalents of these Debian packages, then use Meson directly: $*"
    local package missing=() as_root=()
    for package; do
        [[ $package == *:* ]] || package+=:$(dpkg --print-architecture)
        is_installed "$package" || is_installed "${package%:*}:all" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    # One question is asked at a time.
    mkdir -p "$root/build"
    if [[ -v LANEWISE_AT_TERMINAL ]]; then
        # shellcheck disable=SC2016 # expanded by the inner shell
        flock "$root/build" bash -c 'read -rp "Install with apt: $*? [y/N] " </dev/tty 2>/dev/tty && [[ $REPLY == [Yy]* ]]' \
            - "${missing[@]}" || die "these packages are needed, and were not installed: ${missing[*]}"
    fi
    if ((EUID != 0)); then
        { command -v sudo >/dev/null && sudo true; } || die "installing these packages needs root or sudo: ${missing[*]}"
        as_root=(sudo)
    fi
    echo "Installing ${missing[*]}"
    # Apt gives up if another step is installing too.
    as_root=(flock "$root/build" "${as_root[@]}")
    for package in "${missing[@]}"; do
        [[ ${package#*:} == "$(dpkg --print-architecture)" ]] || "${as_root[@]}" dpkg --add-architecture "${package#*:}"
    done
    # One unreachable source fails the update, though the packages may come from another.
    "${as_root[@]}" apt-get update -qq || true
    quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y --no-install-recommends "${missing[@]%":$(dpkg --print-architecture)"}" ||
        die "apt could not install: ${missing[*]}"
}

is_installed() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

# need_toolchain [PACKAGE...]: what building the library takes, and any more.
need_toolchain() {
    local packages=(gcc libc6-dev meson ninja-build pkgconf libsimde-dev)
    if on_x86; then packages+=(libcpu-features-dev); fi
    need "${packages[@]}" "$@"
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) && return
    echo "$output" >&2
    return 1
}

# configure DIRECTORY MESON_OPTION...: sets a build directory up, unless the last call did so with the same options.
configure() {
    local stamp=$1/script-options again=()
    if [[ -f $1/build.ninja ]]; then
        [[ -f $stamp && $(<"$stamp") == "${*:2}" ]] && return
        again=(--reconfigure)
    fi
    quietly meson setup "${again[@]}" "$1" "$root" "${@:2}"
    echo "${*:2}" >"$stamp"
}

# build DIRECTORY [TARGET...]: a terminal gets Ninja's progress line, and a log only the failures.
build() {
    if [[ -t 1 ]]; then ninja -C "$@"; else quietly ninja -C "$@"; fi
}

# venv DIRECTORY PIP_ARGUMENT...: a virtual environment with those packages, unless the last call made the same.
venv() {
    local stamp=$1/script-options
    [[ -x $1/bin/python && -f $stamp && $(<"$stamp") == "${*:2}" ]] && return
    python3 -c 'import ensurepip' 2>/dev/null || need python3-venv
    echo "Installing ${*:2} in $1"
    python3 -m venv --clear "$1"
    quietly "$1/bin/python" -m pip install "${@:2}" || die "pip could not install: ${*:2}"
    echo "${*:2}" >"$stamp"
}

# conda_env DIRECTORY PACKAGE...: the same from conda-forge.
conda_env() {
    local stamp=$1/script-options
    [[ -d $1/conda-meta && -f $stamp && $(<"$stamp") == "${*:2}" ]] && return
    command -v micromamba >/dev/null || die "micromamba must be on PATH to install these from conda-forge: ${*:2}"
    echo "Installing ${*:2} in $1"
    rm -rf "$1"
    quietly micromamba create --yes --prefix "$(realpath -m "$1")" --override-channels --channel conda-forge "${@:2}" ||
        die "micromamba could not install: ${*:2}"
    echo "${*:2}" >"$stamp"
}

# pip_install DIRECTORY PIP_ARGUMENT...: adds to an environment from conda_env, unless the last call added the same.
pip_install() {
    local stamp=$1/script-pip-options wanted=${*:2}
    if [[ -f ${!#} ]]; then wanted+=$(<"${!#}"); fi
    [[ -f $stamp && $(<"$stamp") == "$wanted" ]] && return
    echo "Installing ${*:2} in $1"
    quietly "$1/bin/python" -m pip install "${@:2}" || die "pip could not install: ${*:2}"
    echo "$wanted" >"$stamp"
}

# configure_release: build/, which the tests and the checks share. It has everything, and warnings are errors.
configure_release() {
    # torch.compile builds with g++ too.
    need_toolchain g++ libcmocka-dev libbenchmark-dev libcjson-dev
    local onnxruntime_option=-Donnxruntime_include=
    if command -v micromamba >/dev/null; then
        conda_env "$root/build/env/onnxruntime-cpp" 'onnxruntime-cpp=*=*_cpu'
        onnxruntime_option+=$root/build/env/onnxruntime-cpp/include/onnxruntime
    fi
    configure "$root/build" --buildtype=release --werror --auto-features=enabled "$onnxruntime_option"
}

# build_release [TARGET...]
build_release() {
    configure_release
    build "$root/build" "$@"
}

# torch_env: build/env/torch, where the Python code is tested and its types are checked.
torch_env() {
    local extras=(hypothesis onnx onnxscript onnxruntime safetensors "${cli_packages[@]}")
    # PyPI's torch for x86 brings gigabytes of CUDA with it.
    if command -v micromamba >/dev/null; then
        conda_env "$root/build/env/torch" pytorch-cpu numpy pytest mypy pip
        pip_install "$root/build/env/torch" "${extras[@]}"
    else
        need python3-dev # for torch.compile
        venv "$root/build/env/torch" torch numpy pytest mypy "${extras[@]}"
    fi
}

# wheel_env: puts the tools that build a wheel on PATH.
wheel_env() {
    venv "$root/build/env/wheel" auditwheel build meson-python ninja patchelf
    PATH=$root/build/env/wheel/bin:$PATH
}
