analyze_sources += files(
  'cell.c',
  'data.c',
  'document.c',
  'escape.c',
  'fold.c',
  'grid.c',
  'markup.c',
  'origin.c',
  'reading_order.c',
  'render.c',
  'terminal.c',
)
