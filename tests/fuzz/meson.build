harness = static_library('harness', 'harness.c', dependencies: analyze)
foreach target : ['trace', 'pickle', 'profiler', 'config']
  executable(target, target + '.c', link_with: harness, dependencies: analyze, link_args: '-fsanitize=fuzzer')
endforeach
executable('trace_seed', 'trace_seed.c', dependencies: formats)
