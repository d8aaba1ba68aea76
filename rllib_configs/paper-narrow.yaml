# The paper's state, reward and network design, small enough for a CPU. Longer moves and a lower discount let it
# learn in minutes.
paper-narrow:
  base: paper.yaml
  stop:
    env_runners/num_env_steps_sampled_lifetime: 40000
  config:
    env_config:
      rules: {steps_px: [3], max_steps: 20, test_max_steps: 20}
    policy: {width: 4, depths: [1, 1, 1, 2], hidden: 64, dropout: 0}
    num_gpus_per_learner: 0
    gamma: 0.3
    lr: [[0, 0.004], [25000, 0.003], [41000, 0.0001]]
    epsilon: 0.5
    replay_buffer_config: {capacity: 20000}
    episodes_per_round: 16
    train_batch_size_per_learner: 16
    training_intensity: 1
    min_sample_timesteps_per_iteration: 5000
    evaluation_duration: 32
