analyze_sources += files('schedules.c')
