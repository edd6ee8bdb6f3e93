project('app', 'c')
executable('app', 'app.c', dependencies: [dependency('lanewise', fallback: 'lanewise'), dependency('lanewise-openmp')])
