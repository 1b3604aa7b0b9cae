# The classical trade-off: bias falls with m, variance rises, and risk is a U.
name: u-curve
# With one input the report also draws the fits: too stiff, about right and too wild.
data: {kind: teacher, inputs: uniform, target: lipschitz, signal: 7, noise: 0.4}
loss: square
grid:
  n: [50, 100]
  m: [1, {linear: [2, 20], step: 2}]  # the degree is m - 1
  d: 1
  seeds: 300
algorithms:
  # Without the faint penalty, a rare gap in the inputs would swamp every mean.
  polynomial: {model: polynomial, solver: exact, lam: 1e-3, bias_variance: true}
