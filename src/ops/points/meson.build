driver_sources += files('curve.c', 'knn.c', 'table.c', 'tree.c')
f32_kernels += files('kernels/nearest.c')
