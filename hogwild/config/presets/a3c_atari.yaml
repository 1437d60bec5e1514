# An episode takes thousands of steps, so the evaluator plays few.
match: {algo: a3c, env: "ALE/* ale_py:ALE/*", images: true}
env:
  resize: 42
  scale_images: true
eval:
  episodes: 1
  screen_episodes: 8
