"""Write LeRobot datasets, in format 3.0 or 2.1, without LeRobot."""
