analyze_sources += files('host.c', 'samples.c', 'trend.c', 'workers.c')
report_names += 'host'
