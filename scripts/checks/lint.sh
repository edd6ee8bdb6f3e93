# shellcheck shell=bash
# Checks on the source.
# shellcheck source=scripts/aarch64.sh
source "$(dirname "${BASH_SOURCE[0]}")/../aarch64.sh"

step_format() {
    need clang-format-14
    find include src onnxruntime support tests tools bench examples scripts \( -name '*.[ch]' -o -name '*.cpp' \) -print0 |
        xargs -0 clang-format-14 --dry-run --Werror
}

step_shell() {
    need shellcheck
    grep -rlZE '^(#!.*bash|# shellcheck shell)' .ci scripts tests | xargs -0 shellcheck --external-sources
}

step_workflow() {
    command -v micromamba >/dev/null || { echo "skipped: actionlint is installed with micromamba" && return; }
    [[ -x build/env/actionlint/bin/actionlint ]] || conda_env build/env/actionlint actionlint
    build/env/actionlint/bin/actionlint .github/workflows/*.yml
}

step_ruff() {
    venv build/env/ruff ruff==0.17.8
    build/env/ruff/bin/ruff check --quiet
    build/env/ruff/bin/ruff format --check --quiet
}

step_mypy() {
    torch_env
    quietly build/env/torch/bin/python -m mypy
}

step_werror() {
    build_release all
}

# A kernel is compiled for each ISA and dtype, but linted once. One more file for each ISA brings in its vec.h.
step_tidy() {
    need clang-tidy-14 libomp-14-dev jq
    configure_release
    local database=build/check/tidy
    mkdir -p "$database"
    jq 'unique_by(.file) + unique_by([.command | scan(" -m\\S+")]) | unique' \
        build/compile_commands.json >"$database/compile_commands.json"
    run-clang-tidy-14 -quiet -p "$database" -j "$(nproc)" \
        -extra-arg=-Wno-{unknown-warning-option,ignored-optimization-argument} 2>&1 |
        sed -E '/clang-tidy-14 .*-p=|^[0-9]+ warnings? generated/d'
}
