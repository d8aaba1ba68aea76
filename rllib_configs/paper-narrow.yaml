# The paper's state, moves, reward and two heads, with encoders that a CPU trains in minutes.
paper-narrow:
  run: APRIL
  env: carotid_v0
  stop:
    env_runners/num_env_steps_sampled_lifetime: 99000
  config:
    env_config:
      base: envs/paper.yaml
      rules: {max_steps: 60}
    policy: policies/paper-narrow.yaml
    seed: 0
    gamma: 0
    optimiser: muon
    lr: [[0, 0.001], [4000, 0.004], [50000, 0.004], [101000, 0.00002]]
    td_error_loss_fn: huber
    epsilon: [[0, 0.6], [40000, 0.3]]
    replay_buffer_config: {capacity: 100000}
    episodes_per_round: 32
    train_batch_size_per_learner: 64
    transitions_per_frame: 1
    training_intensity: 2
    min_sample_timesteps_per_iteration: 49000
    evaluation_duration: 256
