test_deps = [cmocka_dep, reference_dep, dependency('threads')]

# Compiled against the public headers alone, so that it can be linked with more than one build of the library.
test_cases = static_library(
  'test_cases',
  files(
    'harness/check.c',
    'harness/crowd.c',
    'harness/gradient.c',
    'harness/inputs.c',
    'harness/layers.c',
    'harness/memory.c',
    'harness/points.c',
    'harness/pool.c',
    'harness/refuse.c',
    'main.c',
    'test_aggregation.c',
    'test_context.c',
    'test_conv.c',
    'test_conv_backward.c',
    'test_conv_map.c',
    'test_dense.c',
    'test_dynamic_voxelize.c',
    'test_ger.c',
    'test_group_points.c',
    'test_im2col.c',
    'test_pool.c',
    'test_reference.c',
    'test_scatter.c',
    'test_softmax.c',
    'test_startup.c',
    'test_voxelize.c',
  ),
  dependencies: test_deps,
)

lanewise_tests = executable(
  'lanewise-tests',
  lanewise_openmp_dep.found() ? files('test_openmp.c') : [],
  link_whole: test_cases,
  dependencies: [test_deps, lanewise_dep, lanewise_openmp_dep],
)
test('lanewise-tests', lanewise_tests, timeout: 900)

if lanewise_openmp_dep.found()
  # Not linked with the libraries, or they could never be unloaded.
  test(
    'loading',
    executable('loading', 'loading.c', include_directories: lanewise_include, dependencies: [cmocka_dep, dependency('threads'), dependency('dl')]),
    args: [lanewise.get_shared_lib(), lanewise_openmp.get_shared_lib()],
  )
endif

# These are built by their scripts, and here only so that they are linted.
static_library('outside', 'abi/constants.c', 'abi/old_caller.c', 'install/app.c', include_directories: lanewise_include)

shared_module('sger', 'blas/sger.c', dependencies: lanewise_dep)

if 'avx512' in kernel_libs
  subdir('emulated')
endif

subdir('fuzz')
