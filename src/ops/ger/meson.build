driver_sources += files('ger.c', 'table.c')
float_kernels += files('kernels/ger.c')
integer_kernels += files('kernels/ger.c')
