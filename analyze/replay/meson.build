analyze_sources += files(
  'groups.c',
  'holding.c',
  'lookahead.c',
  'loops.c',
  'positions.c',
  'replay.c',
  'run.c',
  'stacks.c',
  'survey.c',
  'surveyor.c',
  'tree.c',
)
