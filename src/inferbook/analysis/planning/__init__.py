"""Which model, cards and layout serve a load most cheaply."""
