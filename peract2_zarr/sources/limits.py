"""Limits on untrusted input. All are far above real use, and are checked before allocating."""

PICKLE_BYTES = 2_000_000_000  # Real: 1 MB, or some hundred MB with embedded frames.
SIDE_PICKLE_BYTES = 10_000_000  # A variation number or a list of instructions.
PICKLE_INSTRUCTIONS = 20_000_000  # Real: 200 to 1,000 a step, according to the protocol.
STEPS = 50_000  # Real: up to about 1,000.
ARRAY_BYTES = 256_000_000
TABLE_BYTES = 2_000_000_000  # One column of a Parquet file's row group. Real: up to 200 MB.
VECTOR_LENGTH = 256  # Numbers in one arm's field at one step. Real: 7.
VIDEO_FRAMES = 5_000_000  # In one file. Real: up to 200,000.
FRAME_SIDE = 8192
PNG_BYTES = 256_000_000
