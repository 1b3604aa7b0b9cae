# More data raises the risk of least norm, up to n = d; good ridge only gains.
name: more-data-hurts
data: {kind: teacher, inputs: gaussian, target: linear, noise: 0.5}
loss: square
grid:
  n: [10, 20, 40, {linear: [50, 150], step: 10}, 200, 300, 500, 1000]
  d: 100
  seeds: 60
algorithms:
  min-norm: {model: linear, solver: exact}
  # The best penalty needs the level of the noise. Validation rows come close without it.
  best ridge: {model: linear, solver: exact, lam: "= d * noise ** 2 / n"}
  tuned ridge: {model: linear, solver: exact, lam: {tune: [0, {log: [0.01, 100], count: 9}]}}
report: {x: n, target: 0.05}  # the findings give the n that brings the excess risk down to this
