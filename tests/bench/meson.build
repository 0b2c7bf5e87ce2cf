executable('generate', 'generate.c', dependencies: test_support)
