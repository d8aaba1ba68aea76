# The shipped agents: second-stage.yaml's model, trained further on walls that a high gain saturates.
third-stage:
  base: second-stage.yaml
  stop:
    env_runners/num_env_steps_sampled_lifetime: 690000
  config:
    start_from: runs/second-stage  # A copy of the `model` folder that second-stage.yaml wrote.
    env_config:
      data:
        simulator: {wall_brightness: [0.42, 1.24]}
    optimiser: muon
    lr: [[0, 0.00005], [20000, 0.0005], [700000, 0.000002]]
    weight_decay: 0
    side_loss_weight: 10
    batch_norm_momentum: 0  # Frozen, so that it trains with the statistics that it measures with.
    min_sample_timesteps_per_iteration: 138000
