"""The stored formats, and reading and writing them."""
