# Each program prints its own man page and completion scripts, from the table that its parser uses.
programs = {}
foreach name : python.found() ? ['memcap', 'memreport', 'memview'] : ['memreport', 'memview']
  if is_variable(name) and meson.can_run_host_binaries()
    programs += {name: get_variable(name)}
  endif
endforeach

# A wheel has no place for mandir, and pip unpacks its datadir into the prefix itself.
is_wheel = import('fs').exists(meson.project_build_root() / 'meson-python-native-file.ini')
share = is_wheel ? get_option('datadir') / 'share' : get_option('datadir')

foreach name, program : programs
  foreach entry : [
    [name + '.1', ['--man'], 'man/man1'],
    [name, ['--completion', 'bash'], 'bash-completion/completions'],
    ['_' + name, ['--completion', 'zsh'], 'zsh/site-functions'],
  ]
    custom_target(
      'docs-' + entry[0],
      output: entry[0],
      command: [program, entry[1]],
      capture: true,
      install: true,
      install_dir: share / entry[2],
      install_tag: 'runtime',
    )
  endforeach
endforeach
