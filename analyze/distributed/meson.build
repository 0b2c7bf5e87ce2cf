analyze_sources += files(
  'failures.c',
  'findings.c',
  'fsdp.c',
  'hosts.c',
  'outlier.c',
  'pipeline.c',
  'placement.c',
  'ranks.c',
  'schedules.c',
  'sharding.c',
  'stages.c',
)
report_names += ['ranks', 'fsdp', 'pipeline']
