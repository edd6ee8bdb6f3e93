# Meson's cmake module could write these, but only where CMake is installed.
foreach name : ['lanewise-config.cmake', 'lanewise-config-version.cmake']
  configure_file(
    input: name + '.in', output: name, format: 'cmake@',
    configuration: {
      'version': meson.project_version(),
      'libdir': get_option('prefix') / get_option('libdir'),
      'includedir': get_option('prefix') / get_option('includedir'),
    },
    install_dir: get_option('libdir') / 'cmake/lanewise', install_tag: 'devel',
  )
endforeach
