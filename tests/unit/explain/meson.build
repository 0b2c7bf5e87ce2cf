unit_tests += [['explain', []]]
