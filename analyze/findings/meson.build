# NAME.c defines `NAME_waste`. Of two findings that save the same, the one that is listed first comes first.
wastes = [
  'leak',
  'no_backward',
  'huge_blocks',
  'optimizer_temporaries',
  'stale_gradients',
  'unused_gradients',
  'stale_outputs',
  'setup_blocks',
  'fragmentation',
  'foreign_device',
  'fsdp_one_shard',
  'fsdp_one_unit',
  'fsdp_full_gradients',
  'fsdp_not_resharded',
  'fsdp_set_up',
  'pipeline_kept_outputs',
]

waste_list = []
foreach name : wastes
  analyze_sources += files(name + '.c')
  waste_list += 'WASTE(@0@)'.format(name)
endforeach
configure_file(output: 'list.h', configuration: {'ALL_WASTES': ' '.join(waste_list)})

analyze_sources += files(
  'adviser.c',
  'distributed.c',
  'findings.c',
  'out_of_memory.c',
  'passes.c',
)
