analyze_sources += files('attributes.c', 'calls.c', 'entries.c', 'files.c', 'stats.c')
report_names += 'stats'
