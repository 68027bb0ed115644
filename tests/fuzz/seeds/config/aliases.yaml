base: &base {lr: 1e-3, steps: 1_000, mask: 0x1F, mode: 0o7, flag: on}
more: &more
  <<: [*base, {decay: -.inf}]
  text: |
    two
    lines
loop: &loop [*loop, *more, ~, "\u00e9"]
? [1, 2]
: a/b
