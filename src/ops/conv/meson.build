driver_sources += files(
  'axes.c',
  'conv.c',
  'conv_backward.c',
  'conv_product.c',
  'dense.c',
  'frame.c',
  'im2col.c',
  'int8.c',
  'layer.c',
  'map.c',
  'map_build.c',
  'map_export.c',
  'map_merge.c',
  'map_sift.c',
  'map_submanifold.c',
  'multipliers.c',
  'packed_weight.c',
  'palette_conv.c',
  'palette_map.c',
  'pool.c',
  'rows.c',
  'sites.c',
  'table.c',
  'weights.c',
)
f32_kernels += files('kernels/conv.c', 'kernels/conv_backward.c', 'kernels/im2col.c', 'kernels/winograd.c')
float_kernels += files('kernels/conv_epilogue.c', 'kernels/conv_pack.c')
multiplier_kernels = files('kernels/conv.c', 'kernels/conv_pack.c')
int8_kernels = multiplier_kernels + files('kernels/int8_epilogue.c')
