foreach name : ['arguments', 'base', 'config', 'display', 'event', 'parts', 'trace', 'yaml']
  unit_tests += [[name, []]]
endforeach
