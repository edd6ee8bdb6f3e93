project(
  'lanewise', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.0',
  default_options: ['c_std=c11', 'cpp_std=c++14', 'buildtype=release', 'warning_level=3'],
)

cc = meson.get_compiler('c')
pkgconfig = import('pkgconfig')

add_project_arguments('-D_GNU_SOURCE', '-ffp-contract=off', language: 'c')
add_project_arguments(
  cc.get_supported_arguments(
    '-Wconversion', '-Wno-sign-conversion', '-Wmissing-prototypes', '-Wshadow', '-Wstrict-prototypes', '-Wvla',
  ),
  language: 'c',
)

# Results may not depend on where the compiler chooses to fuse or reorder arithmetic, nor on a parent's -ffast-math.
# These go into each target's own arguments, which come after a user's. At link time that flag, or -Ofast, would also
# make the library switch subnormals off in its host.
exact_args = cc.get_supported_arguments('-fno-fast-math', '-fno-unsafe-math-optimizations', '-ffp-contract=off')
exact_link_args = exact_args + ['-O2']

m_dep = cc.find_library('m')
openmp_dep = dependency('openmp', required: get_option('openmp'))
cmocka_dep = dependency('cmocka', required: get_option('tests'))
benchmark_dep = dependency('', required: false)
if add_languages('cpp', native: false, required: get_option('benchmarks'))
  benchmark_dep = dependency('benchmark', required: get_option('benchmarks'))
endif

lanewise_include = include_directories('include')
install_subdir('include/lanewise', install_dir: get_option('includedir'), install_tag: 'devel')

subdir('src')
subdir('cmake')
with_ort_headers = get_option('onnxruntime_include') != ''
ort_option = get_option('onnxruntime').disable_auto_if(meson.is_subproject())
if with_ort_headers or ort_option.require(cc.sizeof('void *') == 8, error_message: 'it needs a 64-bit target').allowed()
  subdir('onnxruntime')
endif
if get_option('python')
  subdir('python')
endif

with_examples = get_option('examples').disable_auto_if(meson.is_subproject()).allowed()
if with_examples or cmocka_dep.found() or benchmark_dep.found()
  subdir('support')
  subdir('bench')
endif
if with_examples
  subdir('examples')
  subdir('tools/demo')
endif
if cmocka_dep.found()
  subdir('tests')
  if with_examples
    subdir('tests/programs')
  endif
endif
