formats_sources += files('input.c')
