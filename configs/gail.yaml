# GAIL alone: no cloning, and no reward from the task. One config for every task of the benchmark.
#   demotools train configs/gail.yaml --env CartPole-v1 --run-id gail
behaviors:
  Task:
    trainer_type: ppo
    hyperparameters: {batch_size: 256, buffer_size: 4096, learning_rate: 1.0e-3}
    network_settings: {normalize: true}
    reward_signals:
      gail:
        demo_path: expert.demo
        use_actions: true
        network_settings: {normalize: true}
    max_steps: 300000  # 1,000,000 for MuJoCo.
