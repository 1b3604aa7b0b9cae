# A test set measures the risk with an error that falls as 1/√n_test.
name: test-set-error
data: {kind: teacher, inputs: gaussian, target: linear, noise: 0.5}
loss: square
grid:
  n: 10
  d: 10
  n_test: {log: [100, 100000], count: 7}
  seeds: 200
algorithms:
  # The population flow ignores the training rows. So every seed has the same predictor, and
  # all the scatter over seeds comes from their test sets.
  sampled: {model: linear, solver: flow, objective: population, time: 0.5, closed_form: false}
  exact: {model: linear, solver: flow, objective: population, time: 0.5}
decompose: false
report: {x: n_test, y: [excess, risk_se]}
