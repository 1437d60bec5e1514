match: {algo: a2c_v2, images: true}
extends: a2c_pixels
env:
  frame_skip: 4
