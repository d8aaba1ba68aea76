# APRIL as published (Section 5.2). It needs a GPU.
paper:
  run: APRIL
  env: carotid_v0
  stop:
    # 100 epochs. An epoch is 3,282 frames of 180 steps.
    env_runners/num_env_steps_sampled_lifetime: 59076000
  config:
    env_config: envs/paper.yaml
    policy: policies/paper.yaml
    # imagenet_weights: seresnext50_32x4d.safetensors
    num_gpus_per_learner: 1
    seed: 0
    gamma: 0.9
    lr: 0.0001
    weight_decay: 0
    grad_clip: null
    td_error_loss_fn: mse
    mixed_precision: false
    # The chance of a random action, which is 1 minus the paper's ε. It falls by 0.1 every 25 epochs.
    epsilon: [[0, 0.4], [14768999, 0.4], [14769000, 0.3], [29537999, 0.3], [29538000, 0.2], [44306999, 0.2], [44307000, 0.1]]
    replay_buffer_config: {capacity: 600}
    target_network_update_freq: 50
    episodes_per_round: 1
    train_batch_size_per_learner: 32
    transitions_per_frame: 1
    training_intensity: 32  # One update a step.
    min_sample_timesteps_per_iteration: 18000
    evaluation_duration: 64
