# The part of the agent that needs no Python. The tests stand in for the ring.
agent_core = []
foreach name : ['given_roles', 'names', 'recorder', 'table']
  agent_core += files('../../../../capture/agent/core' / name + '.c')
endforeach
unit_tests += [['tables', [declare_dependency(sources: agent_core)]]]

# One library that binds its imports when they are first called, and one that binds them at once and protects them.
agent_subjects = []
foreach name, flags : {'lazy': '-Wl,-z,lazy', 'protected': '-Wl,-z,now,-z,relro'}
  agent_subjects += shared_library(
    'subject_' + name,
    'subject.c',
    c_args: '-DSUBJECT=subject_' + name,
    link_args: flags,
    build_by_default: false,
  )
endforeach
agent_rebind = declare_dependency(
  sources: files('../../../../capture/agent/core/rebind.c'),
  link_with: agent_subjects,
  dependencies: compiler.find_library('dl', required: false),
)
unit_tests += [['rebind', [agent_rebind]]]

if python.found()
  test('thread_storage', python, args: [files('thread_storage_test.py'), agent_extension], suite: 'agent')
  embedded_python = python.dependency(embed: true, include_type: 'system', required: false)
  if embedded_python.found()
    agent_stack = declare_dependency(
      sources: [agent_core, files('../../../../capture/agent/core/frames.c', '../../../../capture/agent/core/stack.c')],
      compile_args: '-DPYTHON_PROGRAM="@0@"'.format(python.full_path()),
      dependencies: embedded_python,
    )
    unit_tests += [['stack', [agent_stack]]]
  endif
endif
