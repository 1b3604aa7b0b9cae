# The words of settings.md and columns.md, which reference.py joins with the declarations.
listed only: [features, score]
described elsewhere: {file: "See [your data](data.md)"}
filled in: [n_rows, n_train]

settings:
  model: The hypothesis class. It may also be [a module of your own](code.md).
  activation: The function σ of a unit.
  kernel: The kernel k(x, x′).
  output: The function that a `glm` applies to its linear score.
  features: The features of a `glm`. Their settings apply.
  parametrisation: How a network's layers are scaled and started.
  values: What a piecewise constant predicts in a cell.
  solver: The training algorithm.
  schedule: The factor on `lr` at step k.
  sampling: The order in which batches visit the training rows.
  objective: What a flow descends.
  kind: The distribution, under `data`. It may also be [your own](code.md).
  inputs: The law of a teacher's inputs.
  target: A teacher's f⋆, before `signal`. For a file it names [the column of labels](data.md).
  link: The function inside a target.
  noise_law: The law of the noise Z.
  labels: Whether a teacher's labels are real or signs.
  loss: "The training loss. One with settings is written `{name: huber, delta: 0.5}`."
  score: What risks and their terms are measured in. `zero_one` is 1 where the class is wrong.
  penalty: What `lam` multiplies. Intercepts are left out.

  n: The number of training rows, validation rows included
  m: The model's size, as its row above says. For `linear`, `all` means d
  d: The dimension of the inputs
  lam: The weight of the penalty. May be tuned
  dtype: "The precision of training: float32 for networks under gd, sgd and adam, else float64. Risks are always in float64"
  n_test: The number of test inputs for a sampled risk
  closed_form: If false, every risk is sampled
  bias_variance: Fit each job twice, to split the square loss into bias and variance
  delta: Where the Huber loss turns from quadratic to linear
  noise: The scale of the label noise
  dof: The degrees of freedom of Student's t
  flip: The chance that a label is moved to another class
  flip_test: Whether test labels are flipped too
  signal: A factor on the target
  weights: "The unit vector w: all entries equal, falling as 1/j, or drawn once"
  teacher_width: The number of the teacher's units
  spectrum: Coordinate j has variance j^(−spectrum)
  blocks: Blocks of variances, such as `"20 x 1, 80 x 0.01"`. Sizes are shares of d
  separation: The distance from the origin to each class's mean
  classes: The number of classes, at most d + 1
  task: What the labels of a file are; see [data](data.md)
  test_fraction: The share of a file's rows that is held out
  standardise: Centre and scale a file's inputs, by each job's own training rows
  standardise_target: The same for real labels, whose risks are then in those units
  intercept: A constant on the output. By default networks have one, and other models do unless the inputs are centred (Gaussian, sphere, mixture)
  bias: A constant inside each unit, with the same default
  normalise: Scale random features by 1/√m, or Fourier features by √(2/m), so that they tend to their kernel
  bandwidth: The length scale. The default is √d
  degree: The degree of a spline's pieces
  depth: The number of hidden layers
  empty: "What a cell with no training row predicts: the best constant for all rows, or zero"
  lr_inner: A factor on the first layer's rate. 0 freezes it
  lr_hidden: The same for the layers in between
  lr_outer: The same for the output layer
  lr: The learning rate. Models linear in θ have a stable default, and others need one. May be tuned
  steps: The number of steps. For newton and lbfgs the default is to converge, within 500 and 5,000. May be tuned
  batch: The number of rows in a step
  momentum: As in torch.optim.SGD; for adam it is β₁
  beta2: Adam's β₂
  epsilon: Adam's ε. The default is 10⁻⁸ of the loss's mean slope at the zero predictor
  horizon: The time scale of a schedule, in steps
  init_scale: Models linear in θ start from N(0, init_scale²) instead of zero. For others it multiplies their start
  gradient_noise: Measure the effective noise at the last step
  time: How long the flow runs
  tolerance: For a flow, each step's relative error (10⁻⁶, or 10⁻⁴ with a kink). For newton and lbfgs, the share of the first gradient at which they stop
  max_steps: The most steps that a flow may take
  n_reference: The inputs that stand in for the population, where its gradient has no closed form
  history: The steps that L-BFGS remembers

descriptions:
  algorithm: Its label in the spec
  seed: Its seed
  n_params: The number of trained parameters
  outputs: The number of scores, which is 1 unless there are more than two classes
  tuned: The candidates of each tuned setting, as JSON
  heavy_tail: "`infinite_mean` or `infinite_variance`, near the interpolation threshold"
  cell: The hash of its settings

columns:
  status: "`ok`, `diverged` (the risk is +inf) or `failed` (the results are null)"
  message: Why its numbers are not ordinary ones
  train_risk: R̂(θ̂), without the penalty
  risk: R(θ̂)
  risk_method: "`exact` or `sampled`"
  risk_se: The standard error of a sampled risk, and 0 for an exact one
  bayes_risk: R⋆
  bayes_se: Its standard error, where it is sampled
  excess: risk − bayes_risk
  theory_excess: The mean excess that theory predicts
  gap: risk − train_risk
  target_distance: E ℓ(f⋆, f)
  target_distance_se: Its standard error
  train_error: The 0/1 loss on the training rows
  error: The expected 0/1 loss
  error_se: Its standard error
  bayes_error: Its least possible value
  squared_bias: excess − variance
  variance: ¼E|f − f′|², for a replicate f′
  variance_se: Its standard error
  best_risk: R(θ̄), the least risk in the class
  best_method: "`exact`, `sampled`, `upper_bound` or `unknown`"
  best_se: The standard error of best_risk
  best_beaten: The job did better than an upper bound, by more than three standard errors
  approximation: best_risk − bayes_risk
  estimation: risk − best_risk
  estimation_se: The standard error of that paired difference
  algorithmic: R̂(θ̂) − R̂(θ̄)
  statistical: estimation − algorithmic
  optimisation: The objective less its minimum, where it is convex
  erm_risk: The risk of that minimiser
  erm_method: How erm_risk is known
  erm_se: Its standard error
  norm: "|θ̂|, without intercepts; for a kernel, the RKHS norm"
  rank: The numerical rank of the features, for `exact` at lam = 0
  margin: The least y·f(x) on the training rows, over the norm
  separable: Whether the training rows can be classified without error; tested at lam = 0
  converged: Whether the solver reached its tolerance
  empty_share: The share of a piecewise constant's cells with no training row
  lam_chosen: The tuned lam
  lr_chosen: The rate used, whether given, tuned or the default
  steps_chosen: The tuned number of steps
  chosen_at_edge: Tuning chose an end of its list, other than 0
  time: The sum of the rates, or a flow's time
  samples_seen: Steps times the batch size
  gradient_method: How the population's gradient is known
  noise_mean: "|Eε|, for SGD's effective noise ε"
  noise_size: √E|ε|²
  noise_kurtosis: Its kurtosis, which is 3 for Gaussian noise
  device: "`cpu` or `cuda`"
  host: The machine that computed it
  versions: The libraries that computed it

curves: >-
  A row per cell, with its settings; the counts `seeds`, `diverged` and `failed`; the least certain
  method among its seeds; and for each metric `<metric>_mean`, `_se`, `_median`, `_q25` and `_q75`.
  A diverged job counts as +inf, and a failed one is left out. A heavy-tailed cell has no standard
  error. `gap`, `statistical` and `squared_bias` are null once a seed diverges, since the survivors
  alone would flatter the cell.
