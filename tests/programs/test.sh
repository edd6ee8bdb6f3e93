#!/usr/bin/env bash
# Runs the programs as a user would, on good and bad input: test.sh DEMO SOFTMAX_EXAMPLE
set -uo pipefail

demo=$(realpath "$1")
softmax=$(realpath "$2")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit
failed=0

# expect STATUS PATTERN COMMAND...
expect() {
    local output status
    output=$("${@:3}" 2>&1)
    status=$?
    if ! [[ $status == "$1" && $output =~ $2 ]]; then
        failed=1
        printf 'FAILED: %s\nexpected status %s and /%s/, got status %s and:\n%s\n' "${*:3}" "$1" "$2" "$status" "$output"
    fi
}

# floats VALUE...: little-endian float32
floats() {
    local -A bytes=([0]='\0\0\0\0' [1]='\0\0\x80\x3f' [2]='\0\0\0\x40' [1024]='\0\0\x80\x44' [nan]='\0\0\xc0\x7f')
    local value
    for value; do printf '%b' "${bytes[$value]}"; done
}

floats 1 1 0 0 2 1 0 1 nan 0 0 0 1024 0 0 0 1 1 0 nan >'four columns.bin'
floats 1 1 0 0 0 2 1 0 1 0 2 2 0 1 0 1 2 1 0 0 >five.pcd.bin
floats 1 2 1 >three.bin
floats 1024 1024 1024 0 >far.bin
head -c 30 'four columns.bin' >truncated.bin
: >empty.bin
printf '# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\n' >commented.pcd
printf 'VERSION .7\nFIELDS x y z\n' >bare.pcd
printf '\x93NUMPY\x01\0\x76\0%118s' '' >array.bin
printf 'ply\r\nformat ascii 1.0\r\n' >mesh.ply
printf '1.0,2.0,3.0,0.5\n' >points.csv

matches='Every result matches'
expect 0 '^0.269 0.731 1.000$' "$softmax"
expect 0 "Scan: +generated.*sparse_conv .*SECOND encoder .*$matches" "$demo" --threads 2
expect 0 "5 points of 4 columns, 2 voxels.*$matches" "$demo" 'four columns.bin'
expect 0 "ISA: +generic .*4 points of 5 columns, 4 voxels.*$matches" env LANEWISE_ISA=generic "$demo" five.pcd.bin
expect 0 "Warning:.*mmx.*1 points of 3 columns.*$matches" env LANEWISE_ISA=mmx "$demo" three.bin --columns 3
expect 0 'usage: lanewise-demo' "$demo" --help

expect 2 'missing.bin: No such file' "$demo" missing.bin
expect 2 'is a directory' "$demo" .
expect 2 'empty.bin: the file is empty' "$demo" empty.bin
expect 2 'truncated.bin: 30 bytes .* truncated' "$demo" truncated.bin
expect 2 'does not have 4 float32 columns' "$demo" three.bin
expect 2 'this is a PCD file' "$demo" commented.pcd
expect 2 'this is a PCD file' "$demo" bare.pcd
expect 2 'this is a NumPy .npy file' "$demo" array.bin
expect 2 'this is a PLY file' "$demo" mesh.ply
expect 2 'this is a text file' "$demo" points.csv
expect 2 'far.bin: no point lies between' "$demo" far.bin
expect 2 "--columns is '2'" "$demo" three.bin --columns 2
expect 2 '--columns describes a scan file' "$demo" --columns 4
expect 2 "--threads is '0'" "$demo" --threads 0
expect 2 "--threads is '2x'" "$demo" --threads 2x
expect 2 '2 scans were given' "$demo" three.bin far.bin
expect 2 'frobnicate.*usage:' "$demo" --frobnicate

exit "$failed"
