analyze_sources += files(
  'cell.c',
  'data.c',
  'escape.c',
  'fold.c',
  'grid.c',
  'markup.c',
  'origin.c',
  'people.c',
  'render.c',
  'table.c',
  'terminal.c',
)
