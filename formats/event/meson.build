formats_sources += files(
  'catalog.c',
  'event.c',
  'libraries.c',
  'record.c',
)
