# As lr falls, GD tends to gradient flow, and one-pass SGD to population flow.
name: gd-vs-sgd
data: {kind: teacher, inputs: gaussian, target: linear, noise: 0.5}
loss: square
grid:
  t: {linear: [0.5, 4], step: 0.5}  # time: the number of steps times the rate
  n: 30
  d: 10
  seeds: 100
algorithms:
  # GD sees the same n rows at every step, so it levels off at their estimation error.
  gd: {model: linear, solver: gd, lr: [0.5, 0.1], steps: "= t / lr"}
  empirical flow: {model: linear, solver: flow, time: "= t"}
  # SGD sees a fresh row at every step. Its noise leaves an error proportional to the rate.
  one-pass sgd:
    {model: linear, solver: sgd, sampling: one_pass, lr: [0.02, 0.004, 0.0008], n: "= t / lr"}
  population flow: {model: linear, solver: flow, objective: population, time: "= t"}
report: {x: t, y: [excess]}
