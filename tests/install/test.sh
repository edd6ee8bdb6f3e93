#!/usr/bin/env bash
# Installs a Meson build into an empty root, and uses it from outside the checkout in each way: test.sh BUILD_DIRECTORY
set -euo pipefail

here=$(dirname "$(realpath "$0")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
meson install -C "$1" --destdir "$scratch/root"
cd "$scratch"

cp "$here"/{app.c,CMakeLists.txt,meson.build} .
cp app.c app.cpp
# c_blocks PAGE [COUNT]: the first so many, or all.
c_blocks() {
    awk -v most="${2:-99}" '/^```/ {inside = $0 == "```c" && most-- > 0; next} inside' "$here/../../docs/$1"
}

c_blocks c-api.md 1 >manual.c
{ c_blocks c-api.md && c_blocks embedding.md; } |
    cc -fsyntax-only -Wall -Werror -I"$here/../../include" -include lanewise/openmp.h -include pthreadpool.h -xc -
declare -A outputs=([app]='10 20 20 40' [manual]=$(grep -oP '/\* \K.*(?= \*/)' <(grep printf manual.c | tail -n 1)))

# expect SOURCE PROGRAM
expect() {
    [[ $("$2") == "${outputs[${1%.*}]}" ]] || { echo "$2, from $1, did not print ${outputs[${1%.*}]}" && exit 1; }
}

libdir=$(dirname "$(find "$scratch/root" -name liblanewise.a)")
export PKG_CONFIG_SYSROOT_DIR=$scratch/root PKG_CONFIG_LIBDIR=$libdir/pkgconfig

# through_pkg_config COMPILER STANDARD SOURCE PACKAGE
through_pkg_config() {
    local compile=("$1" "-std=$2" -Wall -Wextra -pedantic -Werror "$3") flags
    read -ra flags < <(pkg-config --cflags --libs "$4")
    "${compile[@]}" "${flags[@]}" -o shared
    LD_LIBRARY_PATH=$libdir expect "$3" ./shared
    read -ra flags < <(pkg-config --static --cflags --libs "$4")
    "${compile[@]}" -static "${flags[@]}" -o static
    expect "$3" ./static
}

through_pkg_config cc c11 manual.c lanewise
through_pkg_config cc c11 app.c lanewise-openmp
through_pkg_config c++ c++11 app.cpp lanewise-openmp

# is_static PROGRAM
is_static() {
    ! objdump -p "$1" | grep 'NEEDED.*lanewise' || { echo "$1 was to be linked statically" && exit 1; }
}

# through_cmake DIRECTORY CMAKE_OPTION...
through_cmake() {
    cmake -S . -B "$@"
    cmake --build "$1"
    expect manual.c "$1/manual-lanewise"
    expect manual.c "$1/manual-static"
    is_static "$1/manual-static"
    expect app.c "$1/app-c"
    expect app.cpp "$1/app-cpp"
}

through_cmake found -Dlanewise_DIR="$libdir/cmake/lanewise"

# From source, for which the quickest build will do.
unset PKG_CONFIG_SYSROOT_DIR PKG_CONFIG_LIBDIR
through_cmake fetched -GNinja -DSOURCE="$here/../.." "-DLANEWISE_MESON_OPTIONS=-Disas=generic;-Doptimization=0"
cmake --install fetched --prefix deployed
LD_LIBRARY_PATH=deployed/lib expect manual.c deployed/bin/manual-lanewise

mkdir subprojects
ln -s "$here/../.." subprojects/lanewise
meson setup parent -Ddefault_library=static -Dlanewise:isas=generic -Doptimization=0
meson compile -C parent
expect app.c parent/app
is_static parent/app

"$(find root -name lanewise-demo)" | grep 'Every result matches'
