# GAIL from observations alone, for recordings whose actions are missing or not the agent's own.
#   demotools train configs/gail_observations.yaml --env Salvage-v0 --run-id watched
behaviors:
  Task:
    trainer_type: ppo
    hyperparameters: {batch_size: 256, buffer_size: 4096, learning_rate: 1.0e-3}
    network_settings: {normalize: true}
    reward_signals:
      gail:
        demo_path: expert.demo
        use_actions: false
        network_settings: {normalize: true}
    max_steps: 400000
