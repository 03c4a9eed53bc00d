# SAC from GAIL alone: no cloning, and no reward from the task.
#   demotools train configs/goal_sac_gail.yaml --env Goal1DHybrid-v0 --run-id goal-sac
behaviors:
  Goal:
    trainer_type: sac
    hyperparameters:
      batch_size: 64
      buffer_init_steps: 200
      steps_per_update: 4
      learning_rate: 3.0e-3
      init_entcoef: 0.02
    network_settings: {hidden_units: 32}
    reward_signals:
      gail:
        demo_path: demos/1DTestHybrid.demo
        use_actions: true
        learning_rate: 3.0e-3
        network_settings: {hidden_units: 32}
    max_steps: 8000
    summary_freq: 1000
