unit_tests += [['arguments', []], ['config', []], ['display', []], ['render', []], ['yaml', []]]
