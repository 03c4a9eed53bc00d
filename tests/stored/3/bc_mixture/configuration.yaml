default_settings: null
behaviors:
  Task:
    trainer_type: bc
    hyperparameters:
      batch_size: null
      learning_rate: null
      validation_fraction: 0.1
      mixture: 1
      weight_decay: 0.02
      warmup_fraction: 0.0
      action_delay: 0
      return_weight: 0.0
      observation_noise: 0.0
      history_noise: 0.0
      image_shift: 0.0
      validation_checks: 50
      early_stopping: true
      overfit_ratio: 1.05
      overfit_margin: 0.02
      final_phase_fraction: 0.2
      final_phase_rate: 0.3
      normalizer_weight: 1000000
      min_action_noise: 0.01
      max_action_noise: 0.3333333333333333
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
      action_head:
        type: mixture
        components: 2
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
    behavioral_cloning:
      demo_path: expert.demo
      steps: 0
      strength: 1.0
      samples_per_update: 0
      num_epoch: null
      batch_size: null
      pretrain_updates: 3000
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
    summary_freq: 250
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
  run_id: bc_mixture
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
