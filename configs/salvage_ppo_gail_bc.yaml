# PPO from cloning and GAIL, with no reward from the game. A good start for your own task.
#   demotools train configs/salvage_ppo_gail_bc.yaml --env Salvage-v0 --run-id salvage-ppo
behaviors:
  Salvage:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 4096
    network_settings:
      normalize: true
    reward_signals:
      gail:
        demo_path: demos/Salvage.demo
        use_actions: true
        network_settings: {normalize: true}
    behavioral_cloning:
      demo_path: demos/Salvage.demo
      strength: 0.5
      steps: 100000
    max_steps: 100000
    summary_freq: 10000
