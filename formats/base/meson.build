formats_sources += files(
  'buffer.c',
  'error.c',
  'file.c',
  'map.c',
  'memory.c',
  'parallel.c',
  'text.c',
  'units.c',
)
