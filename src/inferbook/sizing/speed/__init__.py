"""The speed model: the work in a step, the steps in a run, and how far the result can be trusted."""
