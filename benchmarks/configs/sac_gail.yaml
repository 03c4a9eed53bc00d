# One update of SAC and one of the discriminator for each 10 steps.
behaviors:
  Task:
    trainer_type: sac
    max_steps: 20000
    hyperparameters:
      buffer_size: 200000
      buffer_init_steps: 1000
      batch_size: 256
      steps_per_update: 10
      init_entcoef: 0.1
    network_settings:
      hidden_units: 128
      num_layers: 2
      normalize: true
    reward_signals:
      gail: {demo_path: expert.demo, use_actions: true, network_settings: {normalize: true}}
