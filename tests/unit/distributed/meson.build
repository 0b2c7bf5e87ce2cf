foreach name : ['cluster', 'pipeline']
  unit_tests += [[name, []]]
endforeach
