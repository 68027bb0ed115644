activation: !!python/name:torch.nn.modules.activation.ReLU ''
args: !!python/object:argparse.Namespace
  depth: 3
  name: '010'
  resume: null
betas: !!python/tuple
- 0.9
- 0.999
data: !!python/object/apply:pathlib.PosixPath
- data
- train
decay: !!python/object/apply:numpy._core.multiarray.scalar
- !!python/object/apply:numpy.dtype
  args:
  - f8
  - false
  - true
  state: !!python/tuple
  - 3
  - <
  - null
  - null
  - null
  - -1
  - -1
  - 0
- !!binary |
  mpmZmZmZuT8=
lr: 1.0e-05
