foreach name : ['iterations', 'resolve', 'seek', 'tree']
  unit_tests += [[name, []]]
endforeach
