# Any compiler builds the sources, so that its warnings cover them. Only the library's coverage should guide libFuzzer.
fuzz_trials = static_library(
  'fuzz_trials',
  files(
    '../harness/inputs.c',
    '../harness/memory.c',
    '../harness/pool.c',
    'arrays.c',
    'disturb.c',
    'fields.c',
    'input.c',
    'operators/aggregation.c',
    'operators/context.c',
    'operators/conv.c',
    'operators/conv_map.c',
    'operators/dense.c',
    'operators/geometry.c',
    'operators/ger.c',
    'operators/group_points.c',
    'operators/im2col.c',
    'operators/pool.c',
    'operators/scatter.c',
    'operators/softmax.c',
    'operators/voxelize.c',
    'outputs.c',
    'trial.c',
  ),
  c_args: without_fuzzer_coverage,
  dependencies: test_deps,
)

fuzz_probe = 'int LLVMFuzzerTestOneInput(const char *data, unsigned long size) { return 0; }'
if cc.get_id() == 'clang' and cc.links(fuzz_probe, args: '-fsanitize=fuzzer', name: 'libFuzzer')
  executable(
    'lanewise-fuzz',
    link_whole: fuzz_trials,
    link_with: lanewise.get_static_lib(),
    link_args: '-fsanitize=fuzzer',
    dependencies: test_deps,
    build_by_default: false,
  )
endif
