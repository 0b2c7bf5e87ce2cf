formats_sources += files('config.c', 'key_table.c', 'keys.c', 'values.c', 'yaml.c', 'yaml_getters.c')
