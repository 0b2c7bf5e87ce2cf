foreach name : ['damage', 'rewrite', 'settings']
  unit_tests += [[name, []]]
endforeach
