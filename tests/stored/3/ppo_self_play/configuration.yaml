default_settings: null
behaviors:
  Task:
    trainer_type: ppo
    hyperparameters:
      batch_size: 16
      buffer_size: 32
      learning_rate: 0.002
      learning_rate_schedule: linear
      beta: 0.02
      beta_schedule: linear
      epsilon: 0.2
      epsilon_schedule: linear
      lambd: 0.95
      num_epoch: 3
      shared_critic: false
      final_learning_rate: 1.0e-10
      final_beta: 1.0e-05
      final_epsilon: 0.1
      value_loss_weight: 0.5
      popart_rate: 0.3
      critic_warmup_updates: 2
      critic_warmup_epochs: 10
      anchor_strength: 0.1
      anchor_steps: 50000
      anchor_min_updates: 5
      min_initial_noise: 0.1
    network_settings:
      normalize: true
      hidden_units: 8
      num_layers: 2
      vis_encode_type: simple
      memory: null
      goal_conditioning_type: hyper
      deterministic: false
    policy:
      encoder: null
      action_head: null
      history: null
      ignored_values: null
      sampled_export: null
      residual: null
    reward_signals:
      extrinsic:
        gamma: 0.99
        strength: 1.0
        network_settings:
          normalize: false
          hidden_units: 128
          num_layers: 2
          vis_encode_type: simple
          memory: null
          goal_conditioning_type: hyper
          deterministic: false
    behavioral_cloning: null
    demo_replay: null
    evaluation:
      interval: null
      episodes: null
      max_episode_steps: 2000
    demo_actions: null
    self_play:
      save_steps: 16
      team_change: 80
      swap_steps: 2000
      window: 2
      play_against_latest_model_ratio: 0.5
      initial_elo: 1200.0
    init_path: null
    max_steps: 64
    time_horizon: 64
    summary_freq: 50000
    checkpoint_interval: 500000
    keep_checkpoints: 5
    even_checkpoints: false
    threaded: null
env_settings:
  env_path: null
  env_args: null
  base_port: 5005
  num_envs: 1
  num_areas: 1
  timeout_wait: 60
  seed: 0
  max_lifetime_restarts: 10
  restarts_rate_limit_n: 1
  restarts_rate_limit_period_s: 60
engine_settings:
  width: 84
  height: 84
  quality_level: 5
  time_scale: 20.0
  target_frame_rate: -1
  capture_frame_rate: 60
  no_graphics: false
  no_graphics_monitor: false
environment_parameters: null
checkpoint_settings:
  run_id: ppo_self_play
  results_dir: results
  initialize_from: null
  resume: false
  force: false
  load_model: false
  train_model: false
  inference: false
torch_settings:
  device: null
  bfloat16: true
debug: false
