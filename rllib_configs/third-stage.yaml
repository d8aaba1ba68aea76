# The shipped agents: second-stage.yaml's, settled at a low rate.
third-stage:
  base: second-stage.yaml
  stop:
    env_runners/num_env_steps_sampled_lifetime: 120000
  config:
    start_from: runs/second-stage  # A copy of the `model` folder in that run's last checkpoint.
    seed: 2
    lr: [[0, 0.0001], [10000, 0.0005], [125000, 0.000005]]
    min_sample_timesteps_per_iteration: 120000
