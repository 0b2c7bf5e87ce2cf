cmocka = dependency('cmocka')

# A folder adds to `unit_tests` a [name, dependencies] for each NAME_test.c that it holds.
test_support = declare_dependency(
  link_with: static_library('test_support', 'unit/support/story.c', 'unit/support/training.c', dependencies: [analyze, cmocka]),
  dependencies: [analyze, cmocka],
)
areas = [
  'formats', 'capture/agent', 'capture/launcher', 'analyze/replay', 'analyze/allocator', 'analyze/measure',
  'analyze/predict', 'analyze/document', 'analyze/findings', 'tui',
]
foreach area : areas
  unit_tests = []
  subdir('unit' / area)
  foreach entry : unit_tests
    program = executable(
      '@0@_@1@_test'.format(area.underscorify(), entry[0]),
      'unit' / area / entry[0] + '_test.c',
      dependencies: [test_support] + entry[1],
      build_by_default: false,
    )
    test(entry[0], program, suite: area.split('/')[-1], workdir: meson.project_source_root(), timeout: 180)
  endforeach
endforeach

subdir('bench')
if get_option('fuzz')
  subdir('fuzz')
endif
