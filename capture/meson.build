python = import('python').find_installation(pure: false, required: get_option('python'))

capture_sources = []
subdir('ring')
subdir('host')
subdir('launcher')
if python.found()
  subdir('agent')
endif
