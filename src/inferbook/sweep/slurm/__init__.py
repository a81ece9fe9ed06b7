"""Spread a sweep over the jobs of a Slurm cluster that shares this folder."""
