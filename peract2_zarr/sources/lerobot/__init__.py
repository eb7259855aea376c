"""LeRobot datasets of the formats 2.0, 2.1 and 3.0, read without LeRobot."""
