capture_sources += files(
  'closing.c',
  'command.c',
  'installation.c',
  'leftover_processes.c',
  'listener.c',
  'preflight.c',
  'process.c',
  'recorder.c',
  'relay.c',
  'session.c',
  'trace_file.c',
  'witness.c',
  'write_queue.c',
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
