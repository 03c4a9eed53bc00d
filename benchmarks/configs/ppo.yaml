# The speed benchmark's plain case: 48 minibatches for each 4,096 steps.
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
