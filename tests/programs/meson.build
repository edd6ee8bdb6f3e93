encoder_test = executable(
  'encoder', 'encoder.c', '../../tools/demo/encoder_stage.c',
  include_directories: '../../tools',
  link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc',
  dependencies: [jobs_dep, reference_dep],
)
test('encoder', encoder_test, timeout: 300)

if not meson.is_cross_build()
  test('programs', find_program('test.sh'), args: [demo, softmax_example], timeout: 300)
endif

# For the test of examples/unet.c, in tests/python/torch.
shared_module('count_allocations', 'count_allocations.c', override_options: ['b_sanitize=none'])
