"""Load pickles from anywhere without running any of their code."""
