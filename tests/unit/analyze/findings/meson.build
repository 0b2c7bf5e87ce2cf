foreach name : ['explain']
  unit_tests += [[name, []]]
endforeach
