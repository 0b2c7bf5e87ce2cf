foreach name : ['base', 'trace', 'resolve', 'iterations', 'seek', 'tree']
  unit_tests += [[name, []]]
endforeach
