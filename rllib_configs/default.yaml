# The default agents, from nothing, on one CPU core.
default:
  run: APRIL
  env: carotid_v0
  stop:
    env_runners/num_env_steps_sampled_lifetime: 2000000
  config:
    env_config: envs/default.yaml
    policy: policies/default.yaml
    seed: 0
    gamma: 0.3
    optimiser: muon
    lr: [[0, 0.0005], [20000, 0.004], [600000, 0.003], [1800000, 0.0003], [2020000, 0.000005]]
    epsilon: [[0, 0.6], [100000, 0.2]]
    side_loss_weight: 5
    batch_norm_momentum: 0.02
    episodes_per_round: 64
    train_batch_size_per_learner: 512
    transitions_per_frame: 32
    training_intensity: 4
    replay_buffer_config: {capacity: 60000}
    replay_even_over: episodes
    min_sample_timesteps_per_iteration: 99000
    evaluation_duration: 1000
