foreach name : ['allocator']
  unit_tests += [[name, []]]
endforeach
