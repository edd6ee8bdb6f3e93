softmax_example = executable('softmax', 'softmax.c', dependencies: lanewise_dep)

second_example = executable('second', 'encoder/main.c', 'encoder/points.c', encoder_sources,
  dependencies: [lanewise_dep, m_dep],
)

encoder_test = executable('encoder-test', 'encoder_test.c', 'demo/encoder_stage.c',
  link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc',
  dependencies: [jobs_dep, reference_dep],
)

readers_test = executable('readers-test', 'readers_test.c', 'encoder/points.c',
  cjson_dep.found() ? rig_reader_sources : [],
  c_args: cjson_dep.found() ? ['-DHAVE_CJSON'] : [],
  dependencies: [jobs_dep, cjson_dep],
)

demo = executable('lanewise-demo',
  'demo/encoder_stage.c',
  'demo/machine.c',
  'demo/main.c',
  'demo/options.c',
  'demo/stages.c',
  'demo/table.c',
  # The same scan must give the same features, and so the same checksums, on every machine.
  c_args: '-ffp-contract=off',
  dependencies: [jobs_dep, reference_dep],
  install: true,
  # The first entry follows an install tree that has been moved.
  install_rpath: ':'.join('$ORIGIN/..' / get_option('libdir'), get_option('prefix') / get_option('libdir')),
)

example_programs = [demo, softmax_example, second_example, encoder_test, readers_test]
alias_target('example-programs', example_programs)
if not meson.is_cross_build()
  test('examples', find_program('test.sh'), args: meson.current_build_dir(), depends: example_programs, timeout: 300)
endif
