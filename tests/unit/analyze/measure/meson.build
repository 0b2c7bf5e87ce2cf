foreach name : ['cluster', 'host_growth', 'pipeline', 'workers']
  unit_tests += [[name, []]]
endforeach
