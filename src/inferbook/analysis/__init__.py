"""Runs to answers."""
