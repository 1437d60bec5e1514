# docker compose -f deploy/compose.yaml run --rm train
# docker compose -f deploy/compose.yaml run --rm nsgym
x-hogwild: &hogwild
  image: hogwild
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  # The largest preset, ppo_carracing, takes about 40 MiB. Docker's default is 64 MiB.
  shm_size: 512m
  # A run saves and exits within 10 s of SIGTERM.
  stop_grace_period: 30s
  volumes:
    - data:/data

services:
  train:
    <<: *hogwild
    command: ["--env", "BipedalWalker-v3", "--stop-when-solved", "--resume", "runs/walker"]
  nsgym:
    <<: *hogwild
    entrypoint: ["python", "/opt/hogwild/examples/nsgym/submission.py"]
    command: ["--notify", "notify-none", "--num-episodes", "10"]

volumes:
  data:
