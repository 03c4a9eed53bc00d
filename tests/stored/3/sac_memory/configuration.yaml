default_settings: null
behaviors:
  Task:
    trainer_type: sac
    hyperparameters:
      batch_size: 16
      buffer_size: 50000
      learning_rate: 0.003
      learning_rate_schedule: constant
      buffer_init_steps: 16
      tau: 0.005
      steps_per_update: 4.0
      reward_signal_steps_per_update: 4.0
      save_replay_buffer: true
      init_entcoef: 0.02
      final_learning_rate: 1.0e-10
      discrete_target_entropy: 0.2
      initial_tau: 0.05
      initial_tau_updates: 1000
      critic_warmup_updates: 500
      anchor_strength: 1.0
      anchor_updates: 9500
      pretrained_entcoef: 0.01
      min_initial_noise: 0.1
      max_initial_noise: 0.3333333333333333
    network_settings:
      normalize: true
      hidden_units: 8
      num_layers: 2
      vis_encode_type: simple
      memory:
        sequence_length: 8
        memory_size: 8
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
    self_play: null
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
  run_id: sac_memory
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
