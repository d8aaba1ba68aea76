# A check that training works, in well under a minute.
smoke:
  run: APRIL
  env: carotid_v0
  stop:
    training_iteration: 3
  config:
    env_config: envs/default.yaml
    policy: {widths: [8, 16, 16, 16, 16], hidden: 32}
    seed: 0
    optimiser: muon
    lr: 0.006
    epsilon: 0.5
    episodes_per_round: 16
    train_batch_size_per_learner: 256
    transitions_per_frame: 64
    training_intensity: 12
    min_sample_timesteps_per_iteration: 1200
    evaluation_duration: 24
