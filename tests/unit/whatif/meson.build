foreach name : ['allocator', 'rewrite', 'settings']
  unit_tests += [[name, []]]
endforeach
