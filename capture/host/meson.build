capture_sources += files('census.c', 'machine.c', 'proc.c', 'sampler.c')
