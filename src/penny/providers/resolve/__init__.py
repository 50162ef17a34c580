"""What a profile comes to: its bounds, prices and API key."""
