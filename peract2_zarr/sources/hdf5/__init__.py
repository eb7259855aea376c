"""HDF5 files with one episode or many, as ALOHA, RoboTwin and robomimic write them."""
