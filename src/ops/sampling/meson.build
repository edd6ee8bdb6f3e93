driver_sources += files('aggregation.c', 'aggregation_backward.c', 'samples.c', 'table.c')
float_kernels += files('kernels/aggregation.c', 'kernels/aggregation_backward.c')
