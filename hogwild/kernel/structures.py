"""The kernel's structures, field for field as its headers declare them."""

import ctypes
from ctypes import c_double, c_long, c_void_p
from typing import Any

ACTIVATIONS = {"leaky_relu": 1, "relu": 2, "tanh": 3}
HEADS = {"bounded": 0, "gaussian": 1}
SUMS = ("policy_loss", "value_loss", "policy_entropy", "kl_approx", "clip_fraction")


def _fields(*groups: tuple[str, Any]) -> list[tuple[str, Any]]:
    return [(name, kind) for names, kind in groups for name in names.split()]


class Links(ctypes.Structure):
    _fields_ = _fields(("filters weights", c_long), ("first links sums gradient", c_void_p))


class Layer(ctypes.Structure):
    _fields_ = _fields(
        ("inputs outputs activation", c_long),
        ("weight bias transposed weight_gradient bias_gradient values", c_void_p),
        ("linked", Links),
    )


class Stack(ctypes.Structure):
    _fields_ = _fields(("depth", c_long), ("layers", ctypes.POINTER(Layer)))


class Network(ctypes.Structure):
    _fields_ = _fields(
        ("encoder critic_encoder actor critic lstm", Stack),
        ("input_size state_size continuous choices logits", c_long),
        ("options bounded", c_void_p),
        ("head", c_long),
        ("log_std log_std_gradient", c_void_p),
        ("gain gain_gradient origin", c_void_p),
        ("gain_rate", c_double),
        ("mask_at", c_long),
        ("inputs outputs hidden_before cell_before hidden cell keep skipped joined", c_void_p),
        ("of_outputs of_values of_features of_joined of_gates carried scratch other_scratch", c_void_p),
    )


class Loss(ctypes.Structure):
    _fields_ = _fields(
        ("actions advantages returns old_log_probs weights", c_void_p),
        ("scale value_coeff entropy_coeff clip_epsilon noise barrier action_cost bound_cost", c_double),
        ("sums", c_double * len(SUMS)),
    )


class Sequences(ctypes.Structure):
    _fields_ = _fields(
        ("steps columns", c_long), ("inputs keep state actions advantages returns old_log_probs weights", c_void_p)
    )
