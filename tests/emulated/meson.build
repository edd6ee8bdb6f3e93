# The tests again, with the AVX-512 and AVX-VNNI kernels compiled over SIMDe, for CPUs that lack them. It shows that they
# are right, and says nothing about their speed.
emulated_objects = [drivers.extract_all_objects(recursive: false)]
emulated_libs = []
foreach isa, libs : kernel_libs
  foreach elem, lib : libs
    if isa != 'avx512' and elem != 'vnni'
      emulated_objects += lib.extract_all_objects(recursive: false)
      continue
    endif
    emulated_libs += static_library(
      f'emulated-@isa@-@elem@', kernels_by_elem[elem][0],
      c_args: ['-w', '-Wno-psabi', f'-DLW_ISA=@isa@', f'-DLW_ELEM=@elem@'] + kernels_by_elem[elem][1],
      include_directories: [src_include, isa_includes[isa]],
      dependencies: [reference_dep.partial_dependency(includes: true), simde_dep],
      override_options: ['optimization=1'],
      build_by_default: false,
    )
  endforeach
endforeach

emulated_tests = executable(
  'lanewise-tests-avx512', 'cpu.c',
  objects: emulated_objects,
  link_whole: [test_cases, emulated_libs],
  include_directories: src_include,
  dependencies: test_deps,
  build_by_default: false,
)
of_drivers = ['-*/*crowded_threads', '-*/*refusals', '-*/*never_fall']
test('avx512', emulated_tests, args: of_drivers, env: {'LANEWISE_TEST_ISA': 'avx512'}, suite: 'emulated', timeout: 900)
test('avx-vnni', emulated_tests, args: 'conv/int8_shapes', env: {'LANEWISE_TEST_ISA': 'avx2'}, suite: 'emulated')
