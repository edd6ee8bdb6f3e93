bench_includes = include_directories('.', '../examples')
lanewise_headers_dep = lanewise_dep.partial_dependency(includes: true)

# The baseline that speed-ups are quoted against, so its flags do not follow the build type.
plain_lib = static_library('plain', 'plain/plain.c',
  include_directories: bench_includes,
  dependencies: [lanewise_headers_dep, m_dep],
  override_options: ['optimization=2'],
  build_by_default: false,
)

# The encoder that is measured is the example that users copy.
encoder_sources = files('../examples/encoder/encoder.c', '../examples/encoder/model.c')

# Inputs and ready operator calls, which the demo uses too.
jobs_deps = [lanewise_dep, lanewise_openmp_dep, m_dep]
jobs_lib = static_library('jobs',
  encoder_sources,
  'inputs/files.c',
  'inputs/graph.c',
  'inputs/random.c',
  'inputs/rig.c',
  'inputs/scan_file.c',
  'inputs/scan_generator.c',
  'inputs/voxels.c',
  'jobs/aggregation.c',
  'jobs/conv.c',
  'jobs/dense.c',
  'jobs/encoder.c',
  'jobs/geometry.c',
  'jobs/ger.c',
  'jobs/im2col.c',
  'jobs/pool.c',
  'jobs/scatter.c',
  'jobs/softmax.c',
  'support.c',
  c_args: ['-ffp-contract=off'] + (lanewise_openmp_dep.found() ? ['-DHAVE_LANEWISE_OPENMP'] : []),
  include_directories: bench_includes,
  link_with: plain_lib,
  dependencies: jobs_deps,
  build_by_default: false,
)
jobs_dep = declare_dependency(link_with: jobs_lib, include_directories: bench_includes, dependencies: jobs_deps)

# The readers' test wants this even where the benchmarks are off.
cjson_dep = dependency('libcjson', required: get_option('benchmarks').enabled(), include_type: 'system')
rig_reader_sources = files('inputs/rig_file.c')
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

cases_lib = static_library('cases', 'cases.c', 'datasets.c', 'limits/limits.c', rig_reader_sources,
  link_whole: vector_limits,
  dependencies: [jobs_dep, cjson_dep, openmp_dep],
)

executable('lanewise-bench', 'harness.cpp', 'main.c',
  link_with: cases_lib,
  dependencies: [jobs_dep, benchmark_dep, cjson_dep, openmp_dep],
)

# The same cases and limits for scripts/bench, which times them in one process with the peers.
shared_module('bridge', 'peers/bridge.c', 'peers/layouts.c', 'peers/scaled.c',
  link_with: cases_lib,
  link_args: '-Wl,--wrap=shared_workspace',
  dependencies: [jobs_dep, cjson_dep, openmp_dep],
)
