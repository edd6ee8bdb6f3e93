driver_sources += files('curve.c', 'farthest_points.c', 'search.c', 'table.c', 'tree.c')
f32_kernels += files('kernels/farthest.c', 'kernels/nearest.c')
