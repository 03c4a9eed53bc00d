# PPO from the reward alone, on any form of the 1-D task.
#   demotools train configs/goal_ppo.yaml --env Goal1DHybrid-v0 --run-id goal-ppo
behaviors:
  Goal:
    trainer_type: ppo
    hyperparameters: {batch_size: 128, buffer_size: 512, learning_rate: 2.0e-3, beta: 0.02}
    network_settings: {hidden_units: 32}
    max_steps: 30000
    summary_freq: 5000
