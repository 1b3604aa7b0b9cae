# With m cells the error falls as m^(-2/d), unless the model suits the target.
name: curse-of-dimensionality
data: {kind: teacher, inputs: uniform}
loss: square
grid:
  n: 2000
  d: [1, 2, 3, 5]
  k: [1, 2, 3, 4, 6, 8, 12, 16, 24, 32]  # cells along each axis
  m: "= k ** d"
  seeds: 5
algorithms:  # each is named "target by model"
  # Every model is cursed on some Lipschitz target. One target can only illustrate that.
  lipschitz by cells: {target: lipschitz, signal: 4, model: piecewise_constant}
  lipschitz by polynomials:
    {target: lipschitz, signal: 4, model: polynomial, m: {log: [1, 128], count: 8}}
  # A simple target is no help to the wrong model: the error is exactly m^(-2/d) / 24.
  linear by cells: {target: linear, model: piecewise_constant}
  # These two escape. One cell is enough, and so are d coefficients.
  constant by cells: {target: constant, model: piecewise_constant}
  linear by regression: {target: linear, model: linear, m: [1, 2, 3, 5]}
report: {x: m, y: [approximation]}
