/* One key's value, by its type. For this folder only. */
#pragma once

#include "formats/config/config.h"

bool config_value_read(struct config_value *value, const struct config_spec *spec, const struct yaml_value *given,
                       struct error *error);
void config_value_json(const struct config_value *value, const struct config_spec *spec, struct buffer *json);
void config_value_clear(struct config_value *value);
