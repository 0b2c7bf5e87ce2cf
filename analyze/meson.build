# A folder adds its files to `analyze_sources`, and to `report_names` each `NAME` whose `NAME_report` it defines.
analyze_sources = []
report_names = []
folders = [
  'replay', 'measure', 'table', 'report', 'reports', 'host', 'distributed', 'explain', 'whatif', 'stats', 'export',
]
foreach folder : folders
  subdir(folder)
endforeach

report_list = []
foreach name : report_names
  report_list += 'REPORT(@0@)'.format(name)
endforeach
configure_file(output: 'report_list.h', configuration: {'ALL_REPORTS': ' '.join(report_list)})

analyze = declare_dependency(
  link_with: static_library('analyze', analyze_sources, dependencies: formats),
  dependencies: formats,
)

memreport = executable('memreport', 'memreport.c', dependencies: analyze, install: true)
