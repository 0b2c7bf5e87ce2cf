analyze_sources += files()
