# default.yaml's agents after 12 iterations, trained on with more near-wall plaque and marks.
second-stage:
  base: default.yaml
  stop:
    env_runners/num_env_steps_sampled_lifetime: 700000
  config:
    start_from: runs/first-stage  # A copy of the `model` folder in that run's last checkpoint.
    env_config:
      data:
        simulator: {near_plaque: 0.2}
        crops: {calipers: 0.2}
    seed: 1
    lr: [[0, 0.0002], [20000, 0.0014], [720000, 0.000005]]
    epsilon: 0.2
    batch_norm_momentum: 0.01  # Steadier statistics, which otherwise move the walls from one checkpoint to the next.
