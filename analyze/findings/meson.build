analyze_sources += files(
  'distributed.c',
  'findings.c',
  'fragmentation.c',
  'leak.c',
  'out_of_memory.c',
  'rules_blocks.c',
  'rules_forward.c',
  'rules_step.c',
  'unused_gradients.c',
)
