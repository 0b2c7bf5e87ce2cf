analyze_sources += files(
  'edit.c',
  'layers.c',
  'lifetime.c',
  'load.c',
  'play.c',
  'recomputations.c',
  'repeat.c',
  'saves.c',
  'script.c',
  'steady_state.c',
  'weights.c',
)
