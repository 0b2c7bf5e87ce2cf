foreach name : ['curve', 'sheet']
  unit_tests += [[name, [tui]]]
endforeach
