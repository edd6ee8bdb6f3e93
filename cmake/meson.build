# Meson's cmake module could write these, but only where CMake is installed.
fs = import('fs')
facts = {
  'version': meson.project_version(),
  'kind': only_static ? 'STATIC' : 'SHARED',
  'lanewise': fs.name(lanewise.full_path()),
  'openmp': openmp_dep.found() ? fs.name(lanewise_openmp.full_path()) : '',
  'static_links': ' '.join(static_links),
  'lanewise_links': only_static ? ' '.join(static_links) : '',
  'openmp_links': only_static and system != 'darwin' ? '-fopenmp' : '',
}
foreach name : ['bindir', 'includedir', 'libdir']
  facts += {name: get_option('prefix') / get_option(name)}
endforeach
foreach name : ['lanewise-config.cmake', 'lanewise-config-version.cmake']
  configure_file(
    input: name + '.in', output: name, format: 'cmake@', configuration: facts,
    install_dir: get_option('libdir') / 'cmake/lanewise', install_tag: 'devel',
  )
endforeach
