demo = executable(
  'lanewise-demo',
  'encoder_stage.c',
  'machine.c',
  'main.c',
  'options.c',
  'stages.c',
  'table.c',
  dependencies: [jobs_dep, reference_dep],
  link_args: exact_link_args,
  install: true,
  # The first entry follows an install tree that has been moved.
  install_rpath: origin == '' ? '' : ':'.join(origin / '..' / get_option('libdir'), get_option('prefix') / get_option('libdir')),
)
