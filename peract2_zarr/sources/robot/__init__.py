"""Episodes from named arrays, by a robot file that says what they mean."""
