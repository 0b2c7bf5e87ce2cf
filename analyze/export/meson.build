analyze_sources += files(
  'aliases.c',
  'copy.c',
  'destination.c',
  'excerpt.c',
  'pickler.c',
  'repair.c',
  'scrub.c',
  'secrets.c',
  'share.c',
  'share_words.c',
  'snapshot.c',
  'snapshot_state.c',
)
report_names += ['share', 'repair']
