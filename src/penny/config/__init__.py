"""The config file, and what a profile resolves to: address, rules, key, prices and bounds."""
