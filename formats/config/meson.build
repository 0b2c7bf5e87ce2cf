formats_sources += files('yaml.c', 'yaml_getters.c')
