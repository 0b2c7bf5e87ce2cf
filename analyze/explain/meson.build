analyze_sources += files(
  'findings.c',
  'segment_map.c',
  'walker.c',
  'wording.c',
)
