# In the order of the help. NAME.c defines `NAME_report`.
commands = [
  'summary',
  'modules',
  'states',
  'iterations',
  'live',
  'brief',
  'host',
  'ranks',
  'fsdp',
  'pipeline',
  'oom',
  'leaks',
  'segments',
  'advice',
  'diff',
  'check',
  'whatif',
  'plan',
  'stats',
  'export',
  'share',
  'repair',
]

report_list = []
foreach name : commands
  analyze_sources += files(name + '.c')
  report_list += 'REPORT(@0@)'.format(name)
endforeach
configure_file(output: 'list.h', configuration: {'ALL_REPORTS': ' '.join(report_list)})

analyze_sources += files(
  'check_budget.c',
  'commands.c',
  'plan_code.c',
  'share_text.c',
  'stats_attributes.c',
  'stats_calls.c',
  'stats_entries.c',
  'stats_files.c',
  'whatif_input.c',
  'whatif_run.c',
  'whatif_text.c',
)
