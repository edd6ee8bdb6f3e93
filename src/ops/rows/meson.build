driver_sources += files('gather_sum.c', 'group_points.c', 'index_scatter.c', 'reduce.c', 'scatter.c', 'table.c')
float_kernels += files('kernels/dots.c', 'kernels/scatter.c', 'kernels/scatter_backward.c')
