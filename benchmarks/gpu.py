"""Steps a second with the learner on a GPU, as a ratio to the same run on the CPU.

python benchmarks/gpu.py --gpu 0 --seconds 40
"""

import argparse
import tempfile

import torch

from hogwild import Trainer

CASES = [("ppo", "CarRacing-v3"), ("dqn", "ALE/Pong-v5"), ("sac", "HalfCheetah-v5"), ("a3c", "ALE/Pong-v5")]


def rate(algo: str, env: str, seconds: float, **placement: object) -> float:
    with tempfile.TemporaryDirectory() as folder:
        outputs = {"log_dir": folder, "save_model_dir": f"{folder}/models", "link_latest": False, "quiet": True}
        trainer = Trainer(env, algo=algo, max_seconds=seconds, run_dir=f"{folder}/run", output=outputs, **placement)
        return trainer.run().steps_per_second


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=40)
    args = parser.parse_args()
    if args.gpu >= torch.cuda.device_count():
        parser.error(f"torch sees no GPU {args.gpu}")
    print(torch.cuda.get_device_name(args.gpu))
    for algo, env in CASES:
        cpu = rate(algo, env, args.seconds)
        placements = [{"gpu_ids": [args.gpu]}, *([] if algo == "a3c" else [{"learner_gpu": args.gpu}])]
        for placement in placements:
            ratio = rate(algo, env, args.seconds, **placement) / cpu
            print(f"{algo} on {env}, {placement}: {ratio:.2f} x {cpu:,.0f} steps/s")


if __name__ == "__main__":
    main()
