if with_ort_headers
  shared_module('other', 'onnx/other_library.c', dependencies: ort_headers_dep)
endif

# These need the environments that scripts/test makes, and take longest, so they start first.
foreach name, suite : {'torch': 'python', 'torch-oldest': 'conda', 'numpy': 'python', 'onnx': 'conda', 'peers': 'peers'}
  test(
    name, find_program('run'),
    args: name,
    # Meson would have malloc fill every block, which slows PyTorch down.
    env: {'LANEWISE_BUILD_DIR': meson.project_build_root(), 'MALLOC_PERTURB_': '0'},
    suite: suite,
    priority: 1,
    timeout: 1800,
    verbose: true,
  )
endforeach
