analyze_sources += files(
  'missing_ranks.c',
  'peaks.c',
  'phrases.c',
  'report.c',
  'request.c',
  'scopes.c',
  'warnings.c',
  'wording.c',
)
