project(
  'cholup',
  'c',
  'cython',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.4',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

if not meson.get_compiler('c').compiles('double _Complex z;', name: 'C99 complex numbers')
  error(
    'cholup needs a C compiler that has _Complex, such as GCC or Clang; MSVC does not.',
    'Install one and set CC to it. On Windows, put Clang for MinGW on PATH (in MSYS2:',
    'pacman -S mingw-w64-clang-x86_64-clang) and set CC=clang.',
  )
endif

py = import('python').find_installation(pure: false)

subdir('cholup')
