"""PPO, SAC and what plugs into them."""
