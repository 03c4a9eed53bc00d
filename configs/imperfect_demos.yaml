# To surpass a demonstrator: cloning and GAIL show the way, and the task's reward has the last word.
#   demotools train configs/imperfect_demos.yaml --env Salvage-v0 --run-id better
behaviors:
  Task:
    trainer_type: ppo
    hyperparameters: {batch_size: 256, buffer_size: 4096, learning_rate: 1.0e-3}
    network_settings: {normalize: true}
    reward_signals:
      extrinsic: {strength: 1.0}
      gail:
        demo_path: expert.demo
        strength: 0.01
        use_actions: true
        network_settings: {normalize: true}
    behavioral_cloning: {demo_path: expert.demo, strength: 0.5, steps: 50000}
    max_steps: 200000
