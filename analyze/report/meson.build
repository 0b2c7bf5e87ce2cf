analyze_sources += files(
  'peaks.c',
  'phrases.c',
  'report.c',
  'request.c',
  'scopes.c',
  'warnings.c',
)
