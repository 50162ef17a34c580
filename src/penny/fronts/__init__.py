"""The ways in to the daemon. They translate, and hold no logic."""
