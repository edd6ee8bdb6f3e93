driver_sources += files('edge_steps.c', 'edges.c', 'edges_sorted.c', 'edges_unsorted.c', 'softmax.c', 'table.c')
float_kernels += files('kernels/softmax.c', 'kernels/softmax_backward.c')
