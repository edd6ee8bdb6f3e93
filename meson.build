project(
  'lanewise', 'c',
  version: '0.2.0',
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

system = host_machine.system()
# MinGW's isnan() converts to float, and its `format(printf)` means Microsoft's, though _GNU_SOURCE links the standard one.
# Its runtime libraries are linked in, since Windows has none of them.
if system == 'windows'
  add_project_arguments('-Wno-float-conversion', '-Wno-format', language: 'c')
  exact_link_args += '-static'
endif
stay_loaded_args = system == 'linux' ? ['-Wl,-z,nodelete'] : []
stay_loaded_sources = system == 'linux' ? [] : files('src/stay_loaded.c')
origin = {'darwin': '@loader_path', 'windows': ''}.get(system, '$ORIGIN')
# Elsewhere, hidden visibility limits the exports.
has_version_scripts = cc.get_linker_id().startswith('ld.') and system != 'darwin' and (system != 'windows' or cc.get_id() == 'gcc')

m_dep = cc.find_library('m')
# On macOS the companion pool is the system's own: Apple's compiler has no OpenMP, and a second runtime beside PyTorch's
# ends the process.
openmp_dep = dependency(system == 'darwin' ? 'threads' : 'openmp', required: get_option('openmp'))
# A parent project gets the libraries alone, unless it asks for more.
wants = {}
foreach name : ['benchmarks', 'examples', 'onnxruntime', 'tests']
  wants += {name: get_option(name).disable_auto_if(meson.is_subproject())}
endforeach
cmocka_dep = dependency('cmocka', required: wants['tests'].disable_auto_if(system != 'linux'))
benchmark_dep = dependency('', required: false)
if add_languages('cpp', native: false, required: wants['benchmarks'])
  benchmark_dep = dependency('benchmark', required: wants['benchmarks'])
endif

lanewise_include = include_directories('include')
install_subdir('include/lanewise', install_dir: get_option('includedir'), install_tag: 'devel')

subdir('src')
subdir('cmake')
with_ort_headers = get_option('onnxruntime_include') != ''
if with_ort_headers or wants['onnxruntime'].allowed()
  subdir('onnxruntime')
endif
if get_option('python')
  subdir('python')
endif

with_examples = wants['examples'].allowed()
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
