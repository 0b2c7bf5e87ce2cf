formats_sources += files(
  'catalog.c',
  'device.c',
  'event.c',
  'libraries.c',
  'record.c',
  'shape.c',
)
