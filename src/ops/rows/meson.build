driver_sources += files('group_points.c', 'reduce.c', 'scatter.c', 'table.c')
float_kernels += files('kernels/scatter.c', 'kernels/scatter_backward.c')
