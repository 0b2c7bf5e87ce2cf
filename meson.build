project(
  'memcap',
  'c',
  version: '0.1.0',
  meson_version: '>=1.1',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=release'],
)

compiler = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DMEMCAP_VERSION="@0@"'.format(meson.project_version()),
  # Tables of columns, options and keys leave out the trailing fields that they do not need.
  '-Wno-missing-field-initializers',
  '-Wshadow',
  '-Wstrict-prototypes',
  language: 'c',
)
root_include = include_directories('.')

threads = dependency('threads')
math = compiler.find_library('m', required: false, static: false)
zstd = dependency('libzstd', version: '>=1.4.0')
zlib = dependency('zlib')
yaml = dependency('yaml-0.1')
yajl = dependency('yajl', version: '>=2.1.0')
if get_option('prefer_static') # its static build has another name, which pkg-config does not tell
  yajl = [yajl.partial_dependency(compile_args: true), compiler.find_library('yajl_s', static: true)]
endif
ncurses = dependency('ncursesw')

subdir('formats')
subdir('analyze')
subdir('capture')
subdir('tui')
subdir('docs')
if get_option('tests')
  subdir('tests')
endif
