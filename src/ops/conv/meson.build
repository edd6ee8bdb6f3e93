driver_sources += files(
  'conv.c',
  'conv_backward.c',
  'conv_product.c',
  'dense.c',
  'float_rows.c',
  'frame.c',
  'im2col.c',
  'layer.c',
  'map.c',
  'map_build.c',
  'map_export.c',
  'map_strided.c',
  'map_submanifold.c',
  'multipliers.c',
  'packed_weight.c',
  'palette_conv.c',
  'palette_map.c',
  'pool.c',
  'sites.c',
  'table.c',
  'weights.c',
)
f32_kernels += files('kernels/conv.c', 'kernels/conv_backward.c', 'kernels/im2col.c', 'kernels/winograd.c')
float_kernels += files('kernels/conv_epilogue.c', 'kernels/conv_pack.c')
multiplier_kernels = files('kernels/conv.c', 'kernels/conv_pack.c')
