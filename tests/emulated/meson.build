# The tests again, with the AVX-512 kernels compiled over SIMDe, for CPUs that lack AVX-512. It shows that they are
# right, and says nothing about their speed.
emulated_objects = [drivers.extract_all_objects(recursive: false)]
foreach isa, libs : kernel_libs
  foreach lib : isa == 'avx512' ? [] : libs
    emulated_objects += lib.extract_all_objects(recursive: false)
  endforeach
endforeach

emulated_libs = []
foreach elem, kernels : kernels_by_elem
  emulated_libs += static_library(
    'emulated-' + elem, kernels[0],
    c_args: ['-w', '-Wno-psabi', '-DLW_ISA=avx512', f'-DLW_ELEM=@elem@'] + kernels[1],
    include_directories: [src_include, isa_includes['avx512']],
    dependencies: reference_dep.partial_dependency(includes: true),
    override_options: ['optimization=1'],
    build_by_default: false,
  )
endforeach

emulated_tests = executable(
  'lanewise-tests-avx512', 'cpu.c',
  objects: emulated_objects,
  link_whole: [test_cases, emulated_libs],
  include_directories: src_include,
  dependencies: test_deps,
  build_by_default: false,
)
test('avx512', emulated_tests, env: {'LANEWISE_TEST_ISA': 'avx512'}, suite: 'emulated', timeout: 900)
