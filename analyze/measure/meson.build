analyze_sources += files('in_force.c', 'rest_of_run.c', 'retries.c', 'steady.c', 'tuning.c')
