foreach name : ['arguments', 'base', 'config', 'display', 'parts', 'trace', 'yaml']
  unit_tests += [[name, []]]
endforeach
