agent_sources = files(
  '../../formats/base/map.c',
  '../../formats/base/memory.c',
  'allocators/cpu.c',
  'allocators/cuda/allocator.c',
  'allocators/cuda/device.c',
  'allocators/cuda/expandable.c',
  'allocators/cuda/held.c',
  'allocators/cuda/segments.c',
  'allocators/cuda/streams.c',
  'allocators/cuda/workspace.c',
  'autograd/holders.c',
  'autograd/markers.c',
  'autograd/saves.c',
  'core/blocks.c',
  'core/frames.c',
  'core/given_roles.c',
  'core/names.c',
  'core/rebind.c',
  'core/recorder.c',
  'core/stack.c',
  'core/table.c',
  'python/calls.c',
  'python/control.c',
  'python/extension.c',
  'python/graphs.c',
  'python/guard.c',
  'python/method.c',
  'python/operands.c',
  'python/recording.c',
  'python/roles.c',
  'python/scope.c',
  'python/wrappers.c',
  'torch/tensor.c',
)
dynamic_loading = compiler.find_library('dl', required: false)

# PyTorch's C++ exceptions pass through the hooks. They run too seldom to stay in the cache, so each jump counts.
agent_arguments = ['-funwind-tables', '-fno-plt']
# On x86-64, a thread's variable otherwise costs a call to the loader. This takes them all from the 1,664 bytes that
# glibc 2.32 and later keep for libraries that come by dlopen, so a test holds them to a small share of that.
if host_machine.cpu_family() == 'x86_64' and compiler.compiles(
  '#include <features.h>\n#if !__GLIBC_PREREQ(2, 32)\n#error\n#endif',
  name: 'glibc 2.32',
)
  agent_arguments += '-ftls-model=initial-exec'
endif

if host_machine.cpu_family() == 'x86_64'
  agent_arguments += '-mprfchw' # or a prefetch for writing is compiled as one for reading; older processors ignore it
endif

# The small variables then share a page, and are not strewn among the tables.
agent_link_arguments = compiler.get_supported_link_arguments('-Wl,--sort-section=alignment') + '-fdata-sections'
agent_arguments += '-fdata-sections'

agent_extension = python.extension_module(
  '_agent',
  agent_sources + ring_producer_sources,
  include_directories: root_include,
  dependencies: [threads, dynamic_loading, python.dependency(include_type: 'system')],
  c_args: agent_arguments,
  link_args: agent_link_arguments,
  # Each event passes through half a dozen small files. Level 3 would only make more code to fetch.
  override_options: ['optimization=2', 'b_lto=' + (compiler.get_id() == 'gcc').to_string()],
  subdir: 'memcap',
  install: true,
)
python_caches = []
foreach folder : ['', '_boot', '_core', '_hooks', '_hooks/distributed', '_hooks/profiling', 'profiling']
  python_caches += folder / '__pycache__'
endforeach
install_subdir(
  '../memcap',
  install_dir: python.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: python_caches,
)

# The toolkit's headers, or those that PyTorch's own CUDA packages bring.
cuda_folders = ['/usr/local/cuda/include', '/opt/cuda/include', '/usr/include']
foreach package : ['cu13', 'cuda_runtime']
  cuda_folders += python.get_path('purelib') / 'nvidia' / package / 'include'
endforeach
cuda_arguments = []
foreach folder : get_option('cuda').allowed() ? cuda_folders : []
  if cuda_arguments == [] and import('fs').exists(folder / 'crt/host_defines.h')
    cuda_arguments = ['-idirafter', folder]
  endif
endforeach
if get_option('cuda').require(cuda_arguments != [], error_message: 'no CUDA headers were found').allowed()
  static_library('agent_cuda_check', 'allocators/cuda/api_check.c', include_directories: root_include, c_args: cuda_arguments)
endif
