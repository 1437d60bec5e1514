import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import distributions

from hogwild.config.loading import build
from hogwild.envs.spaces import PolicySpec
from hogwild.model import new_policy
from hogwild.nets.distributions import Distribution

MIXED = spaces.Tuple((spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 4])))


def make(observations=None, actions=MIXED, stack=1, **agent):
    settings = {"model": "MLP", "hidden_size": 6, "hidden_sizes": [9, 7], "value_sizes": [5]} | agent
    config = build({f"agent.{key}": value for key, value in settings.items()}, {"env.frame_stack": stack})
    return new_policy(PolicySpec(["agent_0"], observations or spaces.Box(-1, 1, (5,)), actions), config, 0), config


def batch(policy, steps=7, slots=4):
    torch.manual_seed(0)
    inputs, state = torch.randn(steps, slots, policy.input_size), torch.randn(2, slots, policy.state_size)
    return inputs, state, torch.rand(steps, slots) < 0.3


def loss_of(outputs, values):
    return (outputs.sin() * torch.arange(outputs.shape[-1])).sum() + values.square().sum()


@pytest.mark.parametrize(
    ("model", "observations"),
    [
        ("MLP", None),
        ("CONV", None),
        ("CONV", spaces.Box(-1, 1, (1,))),
        ("CONV", spaces.Box(0, 255, (45, 97, 3), np.uint8)),
        ("CONV", spaces.Tuple((spaces.Box(0, 255, (8, 9), np.uint8), spaces.Discrete(3)))),
    ],
)
def test_the_batched_pass_matches_stepping_across_episode_ends(model, observations):
    policy, _ = make(observations, stack=2, model=model, use_layer_norm=model == "MLP")
    inputs, first_state, starts = batch(policy)
    state, outputs, values = first_state, [], []
    for step_inputs, step_starts in zip(inputs, starts, strict=True):
        output, value, state = policy(step_inputs, state * ~step_starts[:, None], torch.zeros(1, 4, dtype=bool))
        outputs.append(output)
        values.append(value)
    stepped, batched = (torch.cat(outputs), torch.cat(values), state), policy(inputs.flatten(0, 1), first_state, starts)
    torch.testing.assert_close(batched, stepped)


def reference(head, outputs):
    normal = distributions.Normal(head.mean(outputs), head.log_deviation(outputs).exp())
    return normal, [distributions.Categorical(logits=logits) for logits in outputs[:, 4:].split([2, 4], 1)]


@pytest.mark.parametrize("kind", ["bounded", "gaussian"])
def test_the_distribution_matches_torch(kind):
    head = make(head=kind)[0].actor
    outputs = torch.randn(50, head.size, generator=torch.Generator().manual_seed(0))
    sample = torch.from_numpy(head.choose(outputs.numpy(), np.random.default_rng(0)))
    normal, choices = reference(head, outputs)
    ours = Distribution(head, outputs)
    log_prob = normal.log_prob(sample[:, :2]).sum(1) + sum(c.log_prob(sample[:, 2 + i]) for i, c in enumerate(choices))
    torch.testing.assert_close(ours.log_prob(sample), log_prob)
    torch.testing.assert_close(ours.entropy(), normal.entropy().sum(1) + sum(c.entropy() for c in choices))


@pytest.mark.parametrize("noise", [1, 0.4])
@pytest.mark.parametrize("kind", ["bounded", "gaussian", "squashed"])
def test_samples_follow_the_distribution_that_scores_them(kind, noise):
    head = make(head=kind)[0].actor
    head.noise = noise
    outputs = torch.tensor([0.4, -0.8, -0.5, -0.2, 1, 0, -1, 2, 0, 0.5]).repeat(100_000, 1)
    ours, drawn = (
        Distribution(head, outputs),
        head.sample(outputs.numpy(), head.draw_noise(np.random.default_rng(0), 100_000)),
    )
    sample, action = torch.from_numpy(drawn), torch.from_numpy(head.action(drawn))
    # The entropy is that of the sample before it is squashed.
    squeeze = (1 - action[:, :2] ** 2).log().sum(1) if kind == "squashed" else 0
    assert -(ours.log_prob(sample) + squeeze).mean().item() == pytest.approx(ours.entropy()[0].item(), abs=0.02)
    torch.testing.assert_close(sample[:, :2].mean(0), ours.mean[0], atol=0.01, rtol=0)
    torch.testing.assert_close(action[:, :2], sample[:, :2].tanh() if kind == "squashed" else sample[:, :2])
    greedy = np.tanh([0.4, -0.8]) if kind != "gaussian" else [0.4, -0.8]
    assert head.choose(outputs[:1].numpy())[0] == pytest.approx([*greedy, 0, 1])
