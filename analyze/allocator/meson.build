analyze_sources += files(
  'driver.c',
  'in_force.c',
  'model.c',
  'segment_map.c',
  'settings.c',
)
