py.install_sources(
  '__init__.py',
  '_config.py',
  '_devices.py',
  '_names.py',
  'dask.py',
  'frames.py',
  'jax.py',
  'py.typed',
  'rules.py',
  'sklearn.py',
  'torch.py',
  subdir: 'cholup',
)

folders = ['_checks', '_core', '_cuda', '_dask', '_factors', '_frames', '_gradients', '_kalman', '_models', '_rules', '_saving', 'nengo']
foreach folder : folders
  install_subdir(folder, install_dir: py.get_install_dir() / 'cholup', exclude_directories: '__pycache__')
endforeach

subdir('_cpu')
