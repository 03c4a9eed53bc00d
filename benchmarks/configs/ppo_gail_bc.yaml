# ppo.yaml, with GAIL as the only reward, and cloning beside it until the end.
behaviors:
  Task:
    trainer_type: ppo
    max_steps: 100000
    hyperparameters:
      buffer_size: 4096
      batch_size: 256
      num_epoch: 3
      learning_rate: 0.0003
    network_settings:
      hidden_units: 128
      num_layers: 2
      normalize: true
    behavioral_cloning:
      demo_path: expert.demo
      steps: 100000
      strength: 0.5
    reward_signals:
      gail: {demo_path: expert.demo, use_actions: true, network_settings: {normalize: true}}
