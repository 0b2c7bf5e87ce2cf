ring_consumer_sources = files('consumer.c')
capture_sources += ring_consumer_sources

# The training process's end, which needs only libc.
ring_producer_sources = files('link.c', 'producer.c')
ring_producer = declare_dependency(
  link_with: static_library(
    'ring_producer',
    ring_producer_sources,
    include_directories: root_include,
    dependencies: threads,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ),
  include_directories: root_include,
  dependencies: threads,
)
