formats_sources += files('config.c', 'keys.c', 'values.c', 'yaml.c', 'yaml_getters.c')
