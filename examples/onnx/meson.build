# This program needs the runtime itself, in the lib beside the headers' include.
ort_prefix = ort_headers
foreach folder : ['session', 'core', 'onnxruntime', 'include']
  ort_prefix = fs.name(ort_prefix) == folder ? fs.parent(ort_prefix) : ort_prefix
endforeach
ort_library = cc.find_library('onnxruntime', dirs: ort_prefix / 'lib', required: false)
if ort_library.found()
  executable('detect-onnx', 'detect.c', dependencies: [ort_headers_dep, ort_library], build_rpath: ort_prefix / 'lib')
endif
