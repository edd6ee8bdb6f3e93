# The package reaches the library through ctypes, so it is tied to no Python version. With the package pure and the
# libraries in libdir, meson-python tags the wheel py3-none-linux and puts them in .lanewise.mesonpy.libs.
python = import('python').find_installation(pure: true)
install_subdir('lanewise', install_dir: python.get_install_dir(), install_tag: 'python-runtime')
# An empty module, by whose place an editable install finds its build directory.
configure_file(input: 'lanewise/py.typed', output: '_built.py', copy: true, install_dir: python.get_install_dir() / 'lanewise', install_tag: 'python-runtime')
