support_include = [include_directories('.'), lanewise_include]
support = {'include_directories': support_include, 'build_by_default': false}
without_fuzzer_coverage = cc.get_id() == 'clang' ? ['-fno-sanitize=fuzzer-no-link'] : []

reference_lib = static_library(
  'reference',
  'reference/array.c',
  'reference/boxes.c',
  'reference/conv.c',
  'reference/conv_map.c',
  'reference/dense.c',
  'reference/dense_conv.c',
  'reference/element.c',
  'reference/gather_sum.c',
  'reference/ger.c',
  'reference/im2col.c',
  'reference/palette.c',
  'reference/points.c',
  'reference/pool.c',
  'reference/sampling.c',
  'reference/scatter.c',
  'reference/sites.c',
  'reference/softmax.c',
  'reference/voxelize.c',
  c_args: exact_args + without_fuzzer_coverage,
  kwargs: support,
)
reference_dep = declare_dependency(link_with: reference_lib, include_directories: support_include, dependencies: m_dep)

# The baseline that speed-ups are quoted against, so its flags do not follow the build type.
plain_lib = static_library('plain', 'plain/plain.c', override_options: ['optimization=2'], kwargs: support)

# Inputs, and calls that are ready to run on them.
jobs_deps = [lanewise_dep, lanewise_openmp_dep, m_dep]
jobs_lib = static_library(
  'jobs',
  'encoder/encoder.c',
  'encoder/model.c',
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
  c_args: exact_args + (lanewise_openmp_dep.found() ? ['-DHAVE_LANEWISE_OPENMP'] : []),
  link_with: plain_lib,
  dependencies: jobs_deps,
  kwargs: support,
)
jobs_dep = declare_dependency(link_with: jobs_lib, include_directories: support_include, dependencies: jobs_deps)
