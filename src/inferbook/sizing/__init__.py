"""Capacity, speed, cost and power as pure arithmetic."""
