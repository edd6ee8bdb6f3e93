# shellcheck shell=bash
# Checks on other systems. Meson downloads SIMDe and cpu_features for these builds.
# shellcheck source=scripts/checks/emulated.sh
source "$(dirname "${BASH_SOURCE[0]}")/emulated.sh"

step_manylinux() {
    local arch
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    for arch in x86_64 aarch64; do scripts/wheel "$scratch" "$arch"; done
    for arch in x86_64 aarch64; do build/env/wheel/bin/auditwheel show "$scratch"/*"$arch.whl"; done
    test_aarch64_wheel "$scratch"/*aarch64.whl
    torch_env
    unpack_wheel "$scratch"/*"$(uname -m).whl" "$scratch/site"
    ! grep -rlF "$root" "$scratch/site" --include='*.so*' || die "those files name this checkout"
    env -u LANEWISE_BUILD_DIR PYTHONPATH="$scratch/site" build/env/torch/bin/python -m pytest -q \
        tests/python/{installed.py,test_numpy_operators.py,torch/test_threads.py,onnx/test_stored.py} -k 'not c_example'
}

# The demo, and the NumPy tests on the wheel, under wine. Debian's is too old for NumPy 2.
step_windows() {
    local directory=build/check/windows python=$root/build/env/windows
    need gcc-mingw-w64-x86-64-posix wine wine64
    wheel_env
    quietly env _PYTHON_HOST_PLATFORM=win-amd64 python -m build --wheel --no-isolation --outdir "$directory/dist" \
        -Cbuild-dir="$directory/meson" \
        -Csetup-args={"--cross-file=$root/scripts/windows.ini",--werror,-Dopenmp=enabled,-Dexamples=enabled}
    export WINEPREFIX=$root/$directory/wine WINEDEBUG=-all
    WINEPATH=$root/$directory/meson/src expect_demo "$(host_isas | grep -o '[^,]*$')" \
        wine "$directory/meson/tools/demo/lanewise-demo.exe" --threads 2

    conda_env "$python" --platform=win-64 python=3.11
    quietly python -m pip install --upgrade --platform win_amd64 --python-version 3.11 --only-binary :all: \
        --target "$python/Lib/site-packages" "$directory"/dist/*.whl 'numpy<2' pytest colorama
    env -u LANEWISE_BUILD_DIR -u PYTHONPATH wine "$python/python.exe" -m pytest -q \
        tests/python/{installed.py,test_numpy_operators.py} </dev/null 2>&1 | cat
}

# Nothing here can run the result.
step_macos() {
    venv build/env/zig ziglang meson ninja
    PATH=$root/build/env/zig/bin:$PATH
    configure build/check/macos --cross-file=scripts/macos.ini --werror -Dopenmp=enabled -Dbenchmarks=disabled
    build build/check/macos
}
