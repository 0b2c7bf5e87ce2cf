analyze_sources += files('allocator.c', 'allocator_settings.c')
