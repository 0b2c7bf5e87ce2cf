formats_sources += files('arguments.c', 'completion.c', 'display.c', 'help.c', 'program.c')
