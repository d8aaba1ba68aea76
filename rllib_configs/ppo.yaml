# RLlib's own PPO, on each kind of observation. Its keys are RLlib's.
ppo:
  run: PPO
  env: carotid_v0
  stop:
    training_iteration: 20
  config:
    env_config: envs/default.yaml
    policy: policies/default.yaml
    seed: 0
    gamma: 0.3
    lr: 0.001
    num_env_runners: 0
    train_batch_size_per_learner: 256
    minibatch_size: 128
    num_epochs: 2
    entropy_coeff: 0.01
ppo-mask:
  run: PPO
  env: carotid_v0
  stop:
    training_iteration: 20
  config:
    env_config: envs/paper.yaml
    seed: 0
    gamma: 0.3
    lr: 0.0003
    num_env_runners: 0
    train_batch_size_per_learner: 720
    minibatch_size: 120
    num_epochs: 2
    entropy_coeff: 0.01
