analyze_sources += files('table.c')
