softmax_example = executable('softmax', 'softmax.c', dependencies: lanewise_dep)
if system != 'windows'
  executable('unet', 'unet.c', dependencies: [lanewise_dep, dependency('threads')])
endif
if with_ort_headers
  subdir('onnx')
endif
