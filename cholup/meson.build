py.install_sources(
  '__init__.py',
  '_config.py',
  '_devices.py',
  '_names.py',
  'dask.py',
  'py.typed',
  'rules.py',
  'sklearn.py',
  subdir: 'cholup',
)

foreach folder : ['_checks', '_core', '_cuda', '_dask', '_factors', '_models', '_rules', '_saving', 'nengo']
  install_subdir(folder, install_dir: py.get_install_dir() / 'cholup', exclude_directories: '__pycache__')
endforeach

subdir('_cpu')
