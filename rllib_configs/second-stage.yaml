# default.yaml's model, trained further on more thick and speckled walls, short pulses and haze.
second-stage:
  base: default.yaml
  stop:
    env_runners/num_env_steps_sampled_lifetime: 590000
  config:
    start_from: runs/first-stage  # A copy of the `model` folder that default.yaml wrote.
    env_config:
      data:
        simulator: {diffuse: 0.3, blur: 0.09, side_lobes: 0.3, oblique: 0.04, pulse_mm: [0.09, 0.34], cimt_mm: [0.38, 1.7], lumen_mm: [3.4, 9.5]}
    seed: 1
    lr: [[0, 0.0002], [20000, 0.0014], [600000, 0.000005]]
    epsilon: 0.2
    batch_norm_momentum: 0.01  # Steadier statistics, which otherwise move the walls from one checkpoint to the next.
