foreach name : ['render']
  unit_tests += [[name, []]]
endforeach
