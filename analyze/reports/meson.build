analyze_sources += files('brief.c', 'iterations.c', 'live.c', 'modules.c', 'owners.c', 'states.c', 'summary.c')
report_names += ['summary', 'modules', 'states', 'iterations', 'live', 'brief']
