# With its own copy of lanewise it is one file to deploy.
lanewise_onnxruntime = shared_library(
  'lanewise-onnxruntime',
  'attributes.c',
  'call.c',
  'custom_op.c',
  'indices.c',
  'map.c',
  'ops/aggregation.c',
  'ops/attention.c',
  'ops/box_nms.c',
  'ops/conv.c',
  'ops/conv_map.c',
  'ops/dense.c',
  'ops/gather_sum.c',
  'ops/ger.c',
  'ops/group_points.c',
  'ops/im2col.c',
  'ops/index_scatter.c',
  'ops/palette.c',
  'ops/pool.c',
  'ops/scatter.c',
  'ops/softmax.c',
  'ops/voxelize.c',
  'register.c',
  'runtime.c',
  'system.c',
  'tensor.c',
  'weights.c',
  stay_loaded_sources,
  include_directories: lanewise_include,
  dependencies: system_deps,
  link_with: only_static ? lanewise : lanewise.get_static_lib(),
  c_args: exact_args,
  link_args: [exact_link_args, stay_loaded_args, has_version_scripts ? '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map' : []],
  link_depends: 'exports.map',
  gnu_symbol_visibility: 'hidden',
  install: true,
)

# Only programs that call the runtime need its headers. conda-forge nests them, and the release archives do not.
if with_ort_headers
  ort_root = get_option('onnxruntime_include')
  ort_headers = ''
  foreach folder : [ort_root, ort_root / 'core/session']
    if fs.is_absolute(folder) and fs.is_file(folder / 'onnxruntime_c_api.h')
      ort_headers = folder
    endif
  endforeach
  if ort_headers == ''
    error(f'onnxruntime_include is "@ort_root@", but must be the absolute path of a folder that has onnxruntime_c_api.h '
          + 'or core/session/onnxruntime_c_api.h.')
  endif
  ort_headers_dep = declare_dependency(compile_args: ['-isystem', ort_headers])
  static_library('onnxruntime-abi', '../tests/abi/onnxruntime.c', dependencies: ort_headers_dep)
endif
