# For FetchContent and add_subdirectory(). Meson builds the libraries with this project's C compiler, and installs them
# in the build tree, where they have the targets that find_package() gives.
cmake_minimum_required(VERSION 3.16)
project(lanewise C)
if(MSVC)
  message(FATAL_ERROR "lanewise is built by GCC or Clang. For MSVC, build it with MinGW-w64 and use find_package().")
endif()

set(LANEWISE_MESON_OPTIONS "" CACHE STRING "A list of more arguments for `meson setup`, such as -Disas=avx2")
find_program(LANEWISE_MESON meson)
if(NOT LANEWISE_MESON)
  message(FATAL_ERROR "lanewise is built by Meson, which is not on PATH. `pip install meson ninja` installs it.")
endif()

# The toolchain, as a Meson machine file.
separate_arguments(compiler NATIVE_COMMAND "${CMAKE_C_COMPILER_ARG1} ${CMAKE_C_FLAGS}")
list(PREPEND compiler "${CMAKE_C_COMPILER}")
if(CMAKE_C_COMPILER_TARGET)
  list(APPEND compiler "--target=${CMAKE_C_COMPILER_TARGET}")
endif()
if(CMAKE_SYSROOT)
  list(APPEND compiler "--sysroot=${CMAKE_SYSROOT}")
elseif(CMAKE_OSX_SYSROOT)
  list(APPEND compiler -isysroot "${CMAKE_OSX_SYSROOT}")
endif()
list(JOIN compiler "', '" compiler)
set(machine "[binaries]\nc = ['${compiler}']\nar = '${CMAKE_AR}'\n")
set(kind native)
if(CMAKE_CROSSCOMPILING)
  set(kind cross)
  string(TOLOWER "system = '${CMAKE_SYSTEM_NAME}'\ncpu_family = '${CMAKE_SYSTEM_PROCESSOR}'" host)
  string(REPLACE arm64 aarch64 host "${host}")
  string(REPLACE amd64 x86_64 host "${host}")
  string(APPEND machine "[host_machine]\n${host}\ncpu = 'any'\nendian = 'little'\n")
endif()

# Meson keeps its first toolchain, so each toolchain and set of options has a folder of its own. So has each version,
# which is in the libraries' names.
file(STRINGS meson.build version REGEX "^ *version:")
string(MD5 key "${machine}${LANEWISE_MESON_OPTIONS}${version}")
string(SUBSTRING ${key} 0 8 key)
set(work "${CMAKE_CURRENT_BINARY_DIR}/${key}")
if(NOT EXISTS "${work}/meson/build.ninja")
  file(WRITE "${work}/machine.ini" "${machine}")
  execute_process(
    COMMAND "${LANEWISE_MESON}" setup "${work}/meson" "${CMAKE_CURRENT_SOURCE_DIR}" "--${kind}-file=${work}/machine.ini"
      "--prefix=${work}" --libdir=lib -Dexamples=disabled -Dtests=disabled -Dbenchmarks=disabled -Donnxruntime=disabled
      ${LANEWISE_MESON_OPTIONS}
    RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "Meson could not set lanewise up, for the reason above.")
  endif()
endif()

configure_file("${work}/meson/cmake/lanewise-config.cmake" "${work}/lib/cmake/lanewise/lanewise-config.cmake" COPYONLY)
include("${work}/lib/cmake/lanewise/lanewise-config.cmake")
set(files "")
foreach(target lanewise::lanewise lanewise::static lanewise::openmp)
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES
      IMPORTED_GLOBAL TRUE INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_SOURCE_DIR}/include")
    add_dependencies(${target} lanewise-build)
    get_target_property(file ${target} IMPORTED_LOCATION)
    get_target_property(import ${target} IMPORTED_IMPLIB)
    list(APPEND files ${file} ${import})
  endif()
endforeach()
list(FILTER files EXCLUDE REGEX "NOTFOUND$")
list(REMOVE_DUPLICATES files)
add_custom_target(lanewise-build ALL
  COMMAND "${CMAKE_COMMAND}" -E env --unset=DESTDIR "${LANEWISE_MESON}" install -C "${work}/meson" --only-changed --quiet
  BYPRODUCTS ${files} USES_TERMINAL VERBATIM)
