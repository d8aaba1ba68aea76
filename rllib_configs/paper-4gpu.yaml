# The paper's configuration on four GPUs: two learners share each batch of 32, and four runners share the other two.
# Learners take whole GPUs, since Ray packs fractions together and NCCL refuses two learners on one GPU.
paper-4gpu:
  base: paper.yaml
  config:
    num_learners: 2
    train_batch_size_per_learner: 16
    num_env_runners: 4
    num_gpus_per_env_runner: 0.5
    replay_buffer_config: {capacity: 2400}  # 600 for each runner.
    mixed_precision: true
