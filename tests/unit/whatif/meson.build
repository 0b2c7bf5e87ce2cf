foreach name : ['allocator', 'damage', 'rewrite', 'settings']
  unit_tests += [[name, []]]
endforeach
