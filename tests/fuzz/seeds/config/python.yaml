betas: !!python/tuple [0.9, 0.999]
act: !!python/name:torch.nn.ReLU ''
data: !!python/object/apply:pathlib.PosixPath [/, data, train]
decay: !!python/object/apply:numpy._core.multiarray.scalar
- !!python/object/apply:numpy.dtype
  args: [f8, false, true]
  state: !!python/tuple [3, <, null]
- !!binary |
  mpmZmZmZuT8=
opt: !!python/object/new:easydict.EasyDict
  dictitems: {depth: !!int "3"}
  state: {depth: 3}
