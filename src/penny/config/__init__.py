"""The config file, the presets and the stored API keys."""
