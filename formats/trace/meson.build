formats_sources += files(
  'chunk.c',
  'chunk_writer.c',
  'columns.c',
  'cursor.c',
  'definitions.c',
  'reader.c',
  'writer.c',
)
