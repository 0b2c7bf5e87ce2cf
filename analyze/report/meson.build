analyze_sources += files(
  'endings.c',
  'host.c',
  'peaks.c',
  'phrases.c',
  'report.c',
  'request.c',
  'scopes.c',
  'warnings.c',
)
