cjson_dep = dependency('libcjson', required: get_option('benchmarks'), include_type: 'system')
if not (benchmark_dep.found() and cjson_dep.found())
  subdir_done()
endif

vector_widths = {'128': []}
if host_machine.cpu_family() == 'x86_64'
  vector_widths += {'256': ['-mavx2', '-mfma'], '512': ['-mavx512f']}
endif
vector_limits = []
foreach bits, flags : vector_widths
  vector_limits += static_library('limits' + bits, 'limits/vector.c',
    c_args: flags + ['-ffp-contract=fast', '-DVECTOR_BITS=' + bits, '-DVECTOR_LIMITS=limits_' + bits],
    override_options: ['optimization=2'],
  )
endforeach

cases_lib = static_library('cases', 'cases.c', 'datasets.c', 'limits/limits.c', '../support/inputs/rig_file.c',
  link_whole: vector_limits,
  dependencies: [jobs_dep, cjson_dep, openmp_dep],
)

executable('lanewise-bench', 'harness.cpp', 'main.c',
  link_with: cases_lib,
  dependencies: [jobs_dep, benchmark_dep, cjson_dep, openmp_dep],
)

# The same cases and limits for scripts/bench, which times them in one process with the peers.
shared_module('bridge', 'peers/bridge.c', 'peers/layouts.c', 'peers/pool_share.c', 'peers/scaled.c',
  link_with: cases_lib,
  link_args: '-Wl,--wrap=shared_workspace',
  dependencies: [jobs_dep, cjson_dep, openmp_dep],
)

# Its declarations, for cffi, which knows the standard types but no attributes, and reads no constant from a library.
custom_target('bridge.i',
  input: 'peers/bridge.h',
  output: 'bridge.i',
  depfile: 'bridge.d',
  command: [
    cc.cmd_array(), '-E', '-P', '@INPUT@', '-o', '@OUTPUT@', '-MD', '-MF', '@DEPFILE@', '-MT', '@OUTPUT@',
    '-I@CURRENT_SOURCE_DIR@', '-I@SOURCE_ROOT@/include', '-I@SOURCE_ROOT@/support',
    '-imacros', 'stddef.h', '-imacros', 'stdint.h', '-D__attribute__(x)=', '-Dconst=',
  ],
  build_by_default: true,
)
