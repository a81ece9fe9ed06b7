"""What notebooks show: one module of tables, charts and computed sentences for each kind of chapter."""
