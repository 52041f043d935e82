py.install_sources(
  '__init__.py',
  '_features.pyi',
  'blocks.py',
  'factoring.py',
  'gradients.pyi',
  'kalman.pyi',
  'kernels.pyi',
  'launcher.py',
  'loader.py',
  'models.pyi',
  'records.py',
  'rolling.py',
  'stretches.py',
  'summaries.py',
  'threads.py',
  subdir: 'cholup/_cpu',
)

cc = meson.get_compiler('c')

# Every flag here needs its test in _features.pyx.
avx2_flags = ['-mavx2', '-mfma', '-mbmi', '-mbmi2']
isa_flags = {
  'baseline': [],
  'avx2': avx2_flags,
  'avx512': avx2_flags + ['-mavx512f', '-mavx512vl', '-mavx512dq', '-mavx512bw'],
}
has_wide_vectors = host_machine.cpu_family() == 'x86_64' and cc.get_id() in ['gcc', 'clang']
isas = []
native = 'baseline'
foreach isa, flags : isa_flags
  if isa != 'baseline' and not (has_wide_vectors and cc.has_multi_arguments(flags))
    continue
  endif
  if isa in get_option('isas')
    isas += isa
  endif
  if 'native' in get_option('isas')
    runs = '1'
    foreach flag : flags
      runs += ' && __builtin_cpu_supports("@0@")'.format(flag.substring(2))
    endforeach
    if cc.run(f'int main(void) { return !(@runs@); }', name: f'@isa@ on this machine').returncode() == 0
      native = isa
    endif
  endif
endforeach
if 'native' in get_option('isas') and native not in isas
  isas += native
endif

py.extension_module(
  '_features',
  '_features.pyx',
  c_args: ['-DCHOLUP_BUILT_ISAS="@0@"'.format(' '.join(isas)), '-DCHOLUP_VERSION="@0@"'.format(meson.project_version())],
  subdir: 'cholup/_cpu',
  install: true,
)

numpy_include = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true).stdout().strip()
kernel_dependencies = [dependency('openmp', required: get_option('openmp')), cc.find_library('m', required: false)]
kernel_flags = ['-I' + numpy_include, '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION'] + cc.get_supported_arguments(
  '-fno-math-errno',
  '-ffp-contract=off', # the kernels fuse explicitly
  '-fno-tree-slp-vectorize', # it packs addresses into vectors, only to unpack them
  '--param=max-completely-peeled-insns=1500', # register tiles stay in registers only if their loops unroll
  '-falign-loops=64', # a short loop that spans two cache lines can take twice as long
  '-fno-strict-aliasing',
  '-Wno-unused-function',
)

# Cython runs once for each source. Each variant is its own module, so the linker cannot mix instruction sets.
# A source's variants map the end of their names to whether they are in double precision, and whether complex.
sources = {
  'kernels': {'float32': [0, 0], 'float64': [1, 0]},
  'complex': {'complex64': [0, 1], 'complex128': [1, 1]},
  'gradients': {'gradients': [1, 0]},
  'kalman': {'kalman': [1, 0]},
  'models': {'models': [1, 0], 'complex_models': [1, 1]},
}
foreach source, variants : sources
  generated = custom_target(
    input: f'kernels/@source@.pyx',
    output: f'@source@.c',
    depfile: f'@source@.c.dep',
    command: [
      meson.get_compiler('cython').cmd_array(),
      ['-3', '--depfile', '--module-name', f'cholup._cpu.@source@'],
      ['-X', 'cdivision=True,cpow=True,wraparound=False,binding=False,auto_pickle=False'],
      ['-X', get_option('boundscheck') ? 'boundscheck=True' : 'boundscheck=False'],
      ['@INPUT@', '-o', '@OUTPUT@'],
    ],
  )
  foreach isa : isas
    foreach variant, kind : variants
      name = f'_@isa@_@variant@'
      element_flags = ['-DCHOLUP_FLOAT64=@0@'.format(kind[0]), '-DCHOLUP_COMPLEX=@0@'.format(kind[1])]
      py.extension_module(
        name,
        generated,
        c_args: kernel_flags + isa_flags[isa] + element_flags + [f'-DPyInit_@source@=PyInit_@name@'],
        include_directories: 'kernels',
        dependencies: kernel_dependencies,
        subdir: 'cholup/_cpu',
        install: true,
      )
    endforeach
  endforeach
endforeach
