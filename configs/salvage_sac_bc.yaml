# SAC from a clone and the game's sparse reward.
#   demotools train configs/salvage_sac_bc.yaml --env Salvage-v0 --run-id salvage-sac
behaviors:
  Salvage:
    trainer_type: sac
    hyperparameters:
      batch_size: 128
      buffer_init_steps: 1000
      steps_per_update: 10
    network_settings:
      normalize: true
    reward_signals:
      extrinsic: {gamma: 0.99}
    behavioral_cloning:
      demo_path: demos/Salvage.demo
      strength: 0.5
    max_steps: 40000
    summary_freq: 5000
