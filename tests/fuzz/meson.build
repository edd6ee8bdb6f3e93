# Any compiler builds the sources, so that its warnings cover them.
fuzz_trials = static_library(
  'fuzz_trials',
  files('context.c', 'disturb.c', 'map_info.c', 'trial.c'),
  c_args: without_fuzzer_coverage,
  include_directories: '..',
  dependencies: test_deps,
)

fuzz_probe = 'int LLVMFuzzerTestOneInput(const char *data, unsigned long size) { return 0; }'
if cc.get_id() == 'clang' and cc.links(fuzz_probe, args: '-fsanitize=fuzzer', name: 'libFuzzer')
  executable(
    'lanewise-fuzz',
    link_whole: [fuzz_trials, operator_cases],
    link_with: lanewise.get_static_lib(),
    link_args: '-fsanitize=fuzzer',
    dependencies: test_deps,
    build_by_default: false,
  )
endif
