# The x86 part alone. Each system's file is empty on the others.
project('cpu_features', 'c', license: 'Apache-2.0', default_options: ['warning_level=0', 'werror=false'])
include = include_directories('include', is_system: true)
archive = static_library(
  'cpu_features',
  'src/filesystem.c',
  'src/impl_x86_freebsd.c',
  'src/impl_x86_linux_or_android.c',
  'src/impl_x86_macos.c',
  'src/impl_x86_windows.c',
  'src/stack_line_reader.c',
  'src/string_view.c',
  c_args: ['-DSTACK_LINE_READER_BUFFER_SIZE=1024', '-DHAVE_SYSCTLBYNAME'],
  include_directories: include,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
cpu_features_dep = declare_dependency(link_with: archive, include_directories: include)
