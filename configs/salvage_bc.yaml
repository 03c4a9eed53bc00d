# Offline cloning, as `demotools clone` does it for a script. max_steps counts gradient updates.
#   demotools train configs/salvage_bc.yaml --run-id salvage-bc
behaviors:
  Salvage:
    trainer_type: bc
    hyperparameters: {batch_size: 256, validation_fraction: 0.1}
    network_settings: {normalize: true}
    behavioral_cloning: {demo_path: demos/Salvage.demo}
    max_steps: 5000
