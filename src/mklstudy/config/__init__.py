"""The config's schema. config/config.yaml has the default and the meaning of each key."""
