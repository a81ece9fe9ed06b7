"""What to measure: experiment files become validated configurations and engine flags."""
