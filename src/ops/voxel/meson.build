driver_sources += files('dynamic_voxelize.c', 'grid.c', 'table.c', 'voxelize.c')
float_kernels += files('kernels/voxelize.c')
