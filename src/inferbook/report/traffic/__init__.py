"""The chapters on real traffic."""
