# The default agents, from nothing, in under an hour. second-stage.yaml and third-stage.yaml go on to the shipped ones.
default:
  run: APRIL
  env: carotid_v0
  stop:
    env_runners/num_env_steps_sampled_lifetime: 2380000
  config:
    env_config: envs/default.yaml
    policy: policies/default.yaml
    seed: 0
    gamma: 0.3
    lr: [[0, 0.0005], [20000, 0.004], [1000000, 0.003], [2100000, 0.0003], [2400000, 0.00001]]
    epsilon: [[0, 0.6], [100000, 0.2]]
    episodes_per_round: 64
    train_batch_size_per_learner: 512
    transitions_per_frame: 32
    training_intensity: 4
    replay_buffer_config: {capacity: 60000}
    min_sample_timesteps_per_iteration: 118000
    evaluation_duration: 1000
