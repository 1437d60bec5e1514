# Steps are cheap and their rewards clear, so fewer are reused and the policy may be surer.
# An episode takes thousands of steps, so the evaluator plays few.
match: {algo: a3c, env: "ALE/* ale_py:ALE/*", images: true}
env:
  resize: 42
  scale_images: true
agent:
  reuse: 1
  barrier_below: 0.2
  value_lambda: 0.8
eval:
  episodes: 1
  screen_episodes: 8
