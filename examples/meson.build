softmax_example = executable('softmax', 'softmax.c', dependencies: lanewise_dep)
if with_onnxruntime
  subdir('onnx')
endif
