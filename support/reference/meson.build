reference_math = meson.get_compiler('c').find_library('m', required: false)
without_fuzzer_coverage = meson.get_compiler('c').get_id() == 'clang' ? ['-fno-sanitize=fuzzer-no-link'] : []

reference_lib = static_library(
  'reference',
  files(
    'aggregation.c',
    'array.c',
    'conv.c',
    'conv_map.c',
    'dense.c',
    'dense_conv.c',
    'element.c',
    'ger.c',
    'im2col.c',
    'pool.c',
    'scatter.c',
    'sites.c',
    'softmax.c',
    'voxelize.c',
  ),
  # Sample positions are defined in fp32 with no FMA.
  c_args: ['-ffp-contract=off'] + without_fuzzer_coverage,
  include_directories: lanewise_include,
  dependencies: reference_math,
  build_by_default: false,
)

reference_dep = declare_dependency(
  link_with: reference_lib,
  include_directories: [include_directories('.'), lanewise_include],
  dependencies: reference_math,
)
