# Frames are greyed and shrunk. The ids hold each action for four frames by themselves.
match: {env: "ALE/* ale_py:ALE/*"}
env:
  scale_images: false
  grayscale: true
  resize: 84
  frame_stack: 4
