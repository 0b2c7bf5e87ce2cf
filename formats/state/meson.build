formats_sources += files(
  'block.c',
  'brackets.c',
  'calls.c',
  'iterations.c',
  'keyframe.c',
  'passes.c',
  'running.c',
  'segments.c',
  'tracker.c',
)
