import numpy as np
import pytest
from gymnasium import spaces
from more_envs import Everything

from hogwild.config import loading
from hogwild.envs.spaces import ActionCodec, ObservationCodec
from hogwild.envs.spaces.stored import describe, rebuild

SPACES = [
    spaces.Box(-1, 1, ()),
    spaces.Box(0.1, 0.3, (2, 3)),
    spaces.Box(-0.1, 0.3, (2,), np.float16),
    spaces.Box(np.array([-np.inf, 2, -np.inf, 4]), np.array([np.inf, np.inf, -7, 4]), dtype=np.float64),
    spaces.Box(-np.finfo(np.float32).max, np.finfo(np.float32).max, (2,)),
    spaces.Box(0, 255, (3,), np.uint8),
    spaces.Box(0, 1, (3,), np.bool_),
    spaces.Discrete(1),
    spaces.Discrete(5, start=-3, dtype=np.int32),
    spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[1, -2], [0, 9]]),
    spaces.MultiBinary([2, 3]),
    spaces.Dict([("z", spaces.Discrete(2)), ("a", spaces.Tuple((spaces.Box(0, 1, (1,)), spaces.MultiBinary([2]))))]),
    Everything.action_space,
    Everything.observation_space,
]


@pytest.mark.parametrize("space", SPACES, ids=range(len(SPACES)))
def test_every_action_is_inside_the_space(space):
    codec, random = ActionCodec(space), np.random.default_rng(0)
    continuous = random.choice([-1e30, -3, -1, -0.3, 0, 0.999, 1, 40, np.inf, np.nan], (200, codec.continuous))
    choices = np.floor(random.random((200, len(codec.choices))) * codec.choices)
    for action in codec.decode(np.hstack([continuous, choices]).astype(np.float32)):
        assert space.contains(action), action


@pytest.mark.parametrize("space", SPACES, ids=range(len(SPACES)))
def test_a_space_survives_storage(space):
    stored = rebuild(describe(space))
    assert stored == space
    assert [part.route for part in ActionCodec(stored).parts] == [part.route for part in ActionCodec(space).parts]


def test_uneven_bounds_are_reached_and_missing_ones_are_not_invented():
    codec = ActionCodec(spaces.Box(np.array([0, -5, -np.inf]), np.array([1, 20, np.inf]), dtype=np.float64))
    assert np.array(codec.decode(np.array([[-1, 1, 50], [0, 0, 0]]))).tolist() == [[0, 20, 50], [0.5, 7.5, 0]]


def test_observations_are_laid_out_with_measurements_first():
    space = spaces.Dict(a=spaces.Discrete(3, start=-1), b=spaces.MultiBinary(2), c=spaces.Box(-9, 9, (1, 2)))
    codec = ObservationCodec(space, loading.build())
    encoded = codec.encode([{"a": 1, "b": [1, 0], "c": [[7, np.inf]]}])
    np.testing.assert_array_equal(encoded, [[7, np.nan, 0, 0, 1, 1, 0]])
    assert codec.measured == 2


@pytest.mark.parametrize("channels_first", [False, True])
def test_images_turn_grey_and_shrink_by_averaging(channels_first):
    image = np.zeros((16, 16, 3), np.uint8)
    image[:8, :, 1] = 255
    image[8:, ::2] = 255
    image = image.transpose(2, 0, 1) if channels_first else image
    encoded = ObservationCodec(
        spaces.Box(0, 255, image.shape, np.uint8), loading.build({"env.grayscale": True, "env.resize": 4})
    ).encode([image])
    np.testing.assert_allclose(encoded, [[0.587] * 8 + [0.5] * 8], rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float16, np.float64])
@pytest.mark.parametrize("shape", [(15, 20, 3), (3, 15, 20), (9, 25, 1)])
def test_a_shrunk_pixel_is_the_mean_of_the_area_under_it(shape, dtype):
    images = np.random.default_rng(0).integers(256, size=(2, *shape)).astype(dtype)
    encoded = ObservationCodec(spaces.Box(0, 255, shape, dtype), loading.build({"env.resize": 6})).encode(images)
    planes = (images if shape[0] == 3 else images.transpose(0, 3, 1, 2)).astype(float)
    count, channels, height, width = planes.shape
    expected = planes.repeat(6, 2).repeat(6, 3).reshape(count, channels, 6, height, 6, width).mean((3, 5)) / 255
    assert encoded.dtype == np.float32
    np.testing.assert_allclose(encoded, expected.reshape(count, -1), rtol=1e-5)


def test_a_measurement_beside_an_image_keeps_its_precision():
    space = spaces.Dict(camera=spaces.Box(0, 255, (8, 8), np.uint8), clock=spaces.Box(0, np.inf, (1,), np.float64))
    seen = {"camera": np.zeros((8, 8), np.uint8), "clock": np.array([1e9 + 0.5])}
    assert ObservationCodec(space, loading.build({})).encode([seen])[0, 0] == 1e9 + 0.5
