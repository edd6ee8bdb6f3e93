# In place of SIMDe's own, which needs a C++ compiler and installs its headers.
project('simde', 'c', license: 'MIT')
simde_dep = declare_dependency(include_directories: include_directories('.', is_system: true))
