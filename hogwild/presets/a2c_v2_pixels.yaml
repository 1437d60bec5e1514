extends: a2c_pixels
env:
  frame_skip: 4
