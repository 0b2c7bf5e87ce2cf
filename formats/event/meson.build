formats_sources += files(
  'catalog.c',
  'event.c',
  'record.c',
)
