subdir('script')

# In the order in which they take each step. NAME/pass.c defines `NAME_pass`, and NAME/keys.h `NAME_KEYS`: see pass.h.
# batch comes first, as it may start from the script of another trace.
passes = [
  'batch',
  'pipeline',
  'checkpoint',
  'shard',
]

pass_list = {'includes': '', 'passes': '', 'keys': ''}
foreach name : passes
  analyze_sources += files(name / 'pass.c')
  pass_list = {
    'includes': pass_list['includes'] + '#include "analyze/predict/@0@/keys.h"\n'.format(name),
    'passes': pass_list['passes'] + ' PASS(@0@)'.format(name),
    'keys': pass_list['keys'] + ' @0@_KEYS(KEY)'.format(name.to_upper()),
  }
endforeach
configure_file(input: 'list.h.in', output: 'list.h', configuration: pass_list)

analyze_sources += files(
  'prediction.c',
  'recorded_run.c',
  'search.c',
  'settings.c',
  'write_trace.c',
  'batch/batch.c',
  'batch/kernel_scratch.c',
  'batch/pairing.c',
  'checkpoint/checkpoint.c',
  'checkpoint/offload.c',
  'checkpoint/recompute.c',
  'checkpoint/release.c',
  'checkpoint/undo.c',
  'checkpoint/undo_inputs.c',
  'pipeline/behaviour.c',
  'pipeline/cut.c',
  'pipeline/join.c',
  'pipeline/merge_names.c',
  'pipeline/rank.c',
  'pipeline/rank_state.c',
  'pipeline/schedule_steps.c',
  'shard/collectives.c',
  'shard/reshard.c',
  'shard/shard.c',
)
