"""Episodes from named arrays, which is how LeRobot and HDF5 hold them."""
