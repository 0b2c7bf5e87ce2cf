unit_tests += [['parts', []]]
