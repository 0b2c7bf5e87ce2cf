formats_sources = []
foreach folder : ['base', 'event', 'state', 'trace', 'import', 'cli', 'config']
  subdir(folder)
endforeach

formats_needs = [threads, math, zstd, zlib, yaml, yajl]
formats = declare_dependency(
  link_with: static_library('formats', formats_sources, include_directories: root_include, dependencies: formats_needs),
  include_directories: root_include,
  dependencies: formats_needs,
)
