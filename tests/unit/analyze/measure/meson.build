foreach name : ['cluster', 'pipeline', 'workers']
  unit_tests += [[name, []]]
endforeach
