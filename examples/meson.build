softmax_example = executable('softmax', 'softmax.c', dependencies: lanewise_dep)
if with_ort_headers
  subdir('onnx')
endif
