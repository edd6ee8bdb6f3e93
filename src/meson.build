# One row for each ISA: its folder, the CPU families that have it, its compiler flags, and those of its extensions.
isa_table = [
  ['generic', [host_machine.cpu_family()], [], {}],
  ['avx2', ['x86_64'], ['-mavx2', '-mfma', '-mf16c'], {'vnni': ['-mavxvnni']}],
  ['avx512', ['x86_64'], ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mfma', '-mf16c'],
   {'bf16_dot': ['-mavx512bf16'], 'vnni': ['-mavx512vnni']}],
  ['neon', ['aarch64'], [],
   {'bf16_dot': ['-march=armv8.2-a+bf16'], 'bf16_mmla': ['-march=armv8.2-a+bf16'], 'sdot': ['-march=armv8.2-a+dotprod'],
    'i8mm': ['-march=armv8.2-a+i8mm']}],
]

# Each family adds to these lists. A driver is compiled once, and a kernel for each ISA and each type of its list.
driver_sources = files(
  'core/arrays.c',
  'core/call.c',
  'core/context.c',
  'core/dispatch.c',
  'core/indices.c',
  'core/sort.c',
  'core/tiles.c',
  'core/workspace.c',
)
f32_kernels = []
float_kernels = files('vector/convert.c')
integer_kernels = []
foreach family : ['boxes', 'conv', 'ger', 'graph', 'points', 'rows', 'sampling', 'voxel']
  subdir('ops' / family)
endforeach

# For each storage type and each extension, its sources and the macros that select it.
kernels_by_elem = {
  'f32': [float_kernels + f32_kernels, ['-DLW_ELEM_F32']],
  'f16': [float_kernels, ['-DLW_ELEM_F16']],
  'bf16': [float_kernels, ['-DLW_ELEM_BF16']],
  'i32': [integer_kernels, ['-DLW_ELEM_I32']],
  'i16': [integer_kernels, ['-DLW_ELEM_I16']],
  'i8': [int8_kernels, ['-DLW_ELEM_I8']],
  'bf16_dot': [multiplier_kernels, ['-DLW_ELEM_BF16', '-DLW_BF16_DOT']],
  'bf16_mmla': [multiplier_kernels, ['-DLW_ELEM_BF16', '-DLW_BF16_MMLA']],
  'vnni': [multiplier_kernels, ['-DLW_ELEM_I8', '-DLW_VNNI']],
  'sdot': [multiplier_kernels, ['-DLW_ELEM_I8', '-DLW_SDOT']],
  'i8mm': [multiplier_kernels, ['-DLW_ELEM_I8', '-DLW_I8MM']],
}

# The system's copies, or else those of subprojects/.
simde_dep = cc.has_header('simde/x86/sse2.h') ? [] : subproject('simde').get_variable('simde_dep')
cpu_features_dep = []
static_links = ['m', 'pthread']
if host_machine.cpu_family() == 'x86_64'
  cpu_features_dep = cc.find_library('cpu_features', has_headers: 'cpu_features/cpuinfo_x86.h', required: false)
  if cpu_features_dep.found()
    cpu_features_dep = declare_dependency(dependencies: cpu_features_dep, compile_args: '-DLW_INSTALLED_CPU_FEATURES')
    static_links += 'cpu_features'
  else
    cpu_features_dep = subproject('cpu_features').get_variable('cpu_features_dep')
  endif
endif

src_include = [lanewise_include, include_directories('.')]
internal = {'gnu_symbol_visibility': 'hidden', 'pic': true}

# The kernels are unrolled by hand. -O3 would only multiply their copies, and the time to compile them.
kernel_options = get_option('optimization') == '3' ? ['optimization=2'] : []

# On AArch64, GCC's early scheduler moves a tile's loads up until its sums spill.
kernel_args = exact_args + (cc.get_id() == 'gcc' ? ['-fno-schedule-insns'] : [])

# Windows aligns the stack to 16 bytes, and GCC spills wider vectors as if it were more.
if system == 'windows' and cc.get_id() == 'gcc'
  kernel_args += '-Wa,-muse-unaligned-vector-move'
endif

known_isas = []
foreach row : isa_table
  known_isas += row[0]
endforeach
wanted_isas = get_option('isas') == [] ? known_isas : ['generic'] + get_option('isas')
foreach isa : wanted_isas
  assert(isa in known_isas, 'isas names @0@, which is not one of: @1@'.format(isa, ', '.join(known_isas)))
endforeach

config = configuration_data()
config.set_quoted('LW_VERSION', meson.project_version())
built_isas = []
built_features = []
kernel_libs = {}
isa_includes = {}
foreach row : isa_table
  isa = row[0]
  if host_machine.cpu_family() not in row[1] or isa not in wanted_isas
    continue
  endif
  flags_by_elem = {'f32': [], 'f16': [], 'bf16': [], 'i32': [], 'i16': [], 'i8': []}
  config.set(f'LW_BUILT_@isa@'.to_upper(), true)
  features = ['0']
  foreach name, flags : row[3]
    if cc.has_multi_arguments(flags)
      flags_by_elem += {name: flags}
      features += 'LW_FEATURE_' + name.to_upper()
      config.set(f'LW_BUILT_@isa@_@name@'.to_upper(), true)
    endif
  endforeach
  built_isas += 'X(__VA_ARGS__, @0@, LW_ISA_@1@)'.format(isa, isa.to_upper())
  built_features += '[LW_ISA_@0@] = @1@'.format(isa.to_upper(), ' | '.join(features))
  isa_includes += {isa: include_directories(isa)}
  libs = {}
  foreach elem, flags : flags_by_elem
    lib = static_library(
      f'kernels-@isa@-@elem@', kernels_by_elem[elem][0],
      c_args: kernel_args + row[2] + flags + [f'-DLW_ISA=@isa@', f'-DLW_ELEM=@elem@'] + kernels_by_elem[elem][1],
      include_directories: [src_include, isa_includes[isa]],
      dependencies: isa == 'generic' ? simde_dep : [],
      override_options: kernel_options,
      kwargs: internal,
    )
    libs += {elem: lib}
  endforeach
  kernel_libs += {isa: libs}
endforeach
config.set('LW_BUILT_ISAS(X, ...)', ', '.join(built_isas))
config.set('LW_BUILT_FEATURES', ', '.join(built_features))
configure_file(output: 'config.h', configuration: config)

drivers = static_library('drivers', driver_sources, c_args: exact_args, include_directories: src_include, kwargs: internal)

objects = [drivers.extract_all_objects(recursive: false)]
foreach isa, libs : kernel_libs
  foreach elem, lib : libs
    objects += lib.extract_all_objects(recursive: false)
  endforeach
endforeach

system_deps = [m_dep, dependency('threads')]
# Both kinds are built, unless only the static one is asked for. A parent project links the shared one if there is one.
only_static = get_option('default_library') == 'static'
public = internal + {
  'target_type': only_static ? 'library' : 'both_libraries',
  'soversion': '0',
  'install': true,
}
# A wheel holds no links, so there a library's file has its SONAME.
public += get_option('python') ? {} : {'version': meson.project_version()}
here = meson.current_source_dir()
lanewise = build_target(
  'lanewise', 'core/cpu.c',
  objects: objects,
  include_directories: src_include,
  dependencies: system_deps + cpu_features_dep,
  link_args: [
    exact_link_args,
    has_version_scripts ? f'-Wl,--version-script=@here@/lanewise.map' : [],
    system == 'linux' ? '-Wl,-Bsymbolic-functions' : [],
  ],
  link_depends: 'lanewise.map',
  kwargs: public,
)
lanewise_dep = declare_dependency(link_with: lanewise, include_directories: lanewise_include)
meson.override_dependency('lanewise', lanewise_dep)
pkgconfig.generate(lanewise, description: 'SIMD kernels for sparse 3D perception and graph networks')

lanewise_openmp_dep = dependency('', required: false)
if openmp_dep.found()
  lanewise_openmp = build_target(
    'lanewise-openmp', system == 'darwin' ? 'openmp/apple.c' : 'openmp/pool.c', stay_loaded_sources,
    dependencies: [lanewise_dep, openmp_dep] + system_deps,
    # Unloading this library would unload OpenMP's runtime too, under its idle threads, and on macOS leave its
    # fork handler behind.
    link_args: [exact_link_args, stay_loaded_args, has_version_scripts ? f'-Wl,--version-script=@here@/openmp/lanewise-openmp.map' : []],
    link_depends: 'openmp/lanewise-openmp.map',
    install_rpath: origin,
    kwargs: public,
  )
  lanewise_openmp_dep = declare_dependency(link_with: lanewise_openmp, dependencies: lanewise_dep)
  meson.override_dependency('lanewise-openmp', lanewise_openmp_dep)
  pkgconfig.generate(lanewise_openmp, description: 'An OpenMP thread pool for lanewise', requires: lanewise)
endif
