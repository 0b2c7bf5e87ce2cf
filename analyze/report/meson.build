analyze_sources += files(
  'phrases.c',
  'report.c',
  'request.c',
  'scopes.c',
  'warnings.c',
)
