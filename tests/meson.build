# Each is test_NAME.c, which describes an operator or two to the tests and the fuzzer, and defines NAME_tests. A fuzzer
# input's first byte counts along this list, so a new one goes at the end.
operator_groups = [
  'ger',
  'softmax',
  'group_points',
  'scatter',
  'aggregation',
  'im2col',
  'dynamic_voxelize',
  'voxelize',
  'conv_map',
  'conv_map_export',
  'pack_weight',
  'conv',
  'conv_backward',
  'pool',
  'dense',
  'points',
  'boxes',
  'gather_sum',
  'attention',
  'index_scatter',
  'palette',
]

test_deps = [cmocka_dep, reference_dep, dependency('threads')]

operator_sources = []
foreach name : operator_groups
  operator_sources += f'test_@name@.c'
endforeach
configure_file(
  output: 'operator_groups.h',
  configuration: {'OPERATOR_GROUPS(X)': 'X(' + ') X('.join(operator_groups) + ')'},
)

# Musl's default, and a common one for a server's workers. The sanitizers multiply the size of every frame.
stack_kib = get_option('b_sanitize') == 'none' ? 128 : 4096

# Only the library's coverage should guide libFuzzer.
operator_cases = static_library(
  'operator_cases',
  operator_sources,
  'harness/arrays.c',
  'harness/call.c',
  'harness/check.c',
  'harness/crowd.c',
  'harness/derived.c',
  'harness/derived_refusals.c',
  'harness/expect.c',
  'harness/fields.c',
  'harness/geometry.c',
  'harness/gradient.c',
  'harness/layers.c',
  'harness/memory.c',
  'harness/points.c',
  'harness/pool.c',
  'harness/random.c',
  'harness/refuse.c',
  'harness/selection.c',
  'harness/sites.c',
  'harness/sizes.c',
  c_args: [f'-DSTACK_KIB=@stack_kib@', without_fuzzer_coverage],
  dependencies: test_deps,
)

# Compiled against the public headers alone, so that it can be linked with more than one build of the library.
test_cases = static_library(
  'test_cases',
  files('main.c', 'test_context.c', 'test_reference.c', 'test_startup.c'),
  link_whole: operator_cases,
  dependencies: test_deps,
)

lanewise_tests = executable(
  'lanewise-tests',
  lanewise_openmp_dep.found() ? files('test_openmp.c') : [],
  link_whole: test_cases,
  dependencies: [test_deps, lanewise_dep, lanewise_openmp_dep, openmp_dep],
)
test('lanewise-tests', lanewise_tests, timeout: 900)

if lanewise_openmp_dep.found() and not only_static
  # Not linked with the libraries, or they could never be unloaded.
  test(
    'loading',
    executable('loading', 'loading.c', include_directories: lanewise_include, dependencies: [cmocka_dep, dependency('threads'), dependency('dl')]),
    args: [lanewise.get_shared_lib(), lanewise_openmp.get_shared_lib()],
  )
endif

# These are built by their scripts, and here only so that they are linted.
static_library('outside', 'abi/constants.c', 'abi/old_caller.c', 'install/app.c', include_directories: lanewise_include)

sger = shared_module('sger', 'blas/sger.c', dependencies: lanewise_dep)
test('sblat2', find_program('blas/test.sh'), args: sger, suite: 'netlib')

if 'avx512' in kernel_libs
  subdir('emulated')
endif

subdir('fuzz')
subdir('python')

# A plain `meson test` runs what needs nothing but this build. scripts/test installs the rest, and runs everything.
add_test_setup('plain', exclude_suites: ['conda', 'emulated', 'netlib', 'peers', 'python'], is_default: true)
add_test_setup('everything')
