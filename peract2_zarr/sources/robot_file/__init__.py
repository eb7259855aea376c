"""The robot file: its keys, its model, and the arms that it finds among an episode's signals."""
