unit_tests += [['ring', [capture, ring_producer]], ['machine', [capture]]]

# For the tests of whole runs.
executable('counter', 'counter.c', dependencies: ring_producer)
executable('audit', 'audit.c', dependencies: formats)

# ThreadSanitizer cannot be mixed with the others.
if get_option('b_sanitize') == 'none'
  executable(
    'ring_under_tsan',
    'ring_test.c',
    ring_producer_sources,
    ring_consumer_sources,
    c_args: ['-fsanitize=thread', '-g'],
    link_args: '-fsanitize=thread',
    dependencies: [formats, cmocka],
  )
endif
