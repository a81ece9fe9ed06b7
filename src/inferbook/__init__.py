"""A rebuildable report on self-hosted LLM inference, and the harness that measures for it."""
