capture_sources += files(
  'closing.c',
  'command.c',
  'heirs.c',
  'installation.c',
  'listener.c',
  'process.c',
  'recorder.c',
  'relay.c',
  'session.c',
  'spool.c',
  'trace_file.c',
  'witness.c',
)

capture = declare_dependency(
  link_with: static_library(
    'capture',
    capture_sources,
    c_args: [
      '-DMEMCAP_PYTHON_VERSION="@0@"'.format(python.found() ? python.language_version() : '3'),
      '-DMEMCAP_PACKAGES_FOLDER="@0@"'.format(python.found() ? python.get_install_dir() : ''),
    ],
    dependencies: formats,
  ),
  dependencies: formats,
)

# Without the Python package, memcap could record nothing.
memcap = executable('memcap', 'main.c', dependencies: capture, install: python.found())
