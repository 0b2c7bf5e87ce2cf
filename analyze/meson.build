# Each folder may use only those before it.
analyze_sources = []
foreach folder : ['replay', 'allocator', 'measure', 'predict', 'document', 'report', 'findings', 'export', 'commands']
  subdir(folder)
endforeach

analyze = declare_dependency(
  link_with: static_library('analyze', analyze_sources, dependencies: formats),
  dependencies: formats,
)

memreport = executable('memreport', 'memreport.c', dependencies: analyze, install: true)
