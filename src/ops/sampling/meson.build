driver_sources += files(
  'aggregation.c', 'aggregation_backward.c', 'attention.c', 'attention_backward.c', 'heads.c', 'sampler.c', 'table.c', 'views.c',
)
float_kernels += files('kernels/blend.c', 'kernels/gradients.c')
f32_kernels += files('kernels/place.c')
