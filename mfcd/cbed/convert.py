"""Particles from the posteriors of DiBS (Lorch et al., 2021) and of CBED's copy of it."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from mfcd.core.errors import InputError, MfcdWarning
from mfcd.kernels import Particles


def from_dibs(
    graphs: ArrayLike,
    theta: Any,
    model: Any = None,
    *,
    noise_std: ArrayLike | None = None,
    log_weights: ArrayLike | None = None,
) -> Particles:
    """The particles `graphs` (P, d, d) and `theta`, as `JointDiBS.sample` returns them.

    `theta` is an array (P, d, d) of linear weights, or the layers of ReLU networks with one hidden
    layer. Give either dibs-lib's likelihood `model`, whose `obs_noise` is a variance, or
    `noise_std`: one number, or one per variable. Cyclic graphs are dropped, with a warning.
    """
    adjacency = _array(graphs, "graphs")
    if adjacency.ndim != 3 or adjacency.shape[1] != adjacency.shape[2]:
        raise InputError(f"graphs must have the shape (P, d, d), not {adjacency.shape}")
    if not np.isin(adjacency, (0, 1)).all():
        raise InputError("graphs must hold only 0 and 1, not edge probabilities")
    count, d, _ = adjacency.shape
    noise = _noise_std(model, noise_std, (count, d))
    logits = np.zeros(count) if log_weights is None else _array(log_weights, "log_weights", count)

    keep = _acyclic(adjacency.astype(bool))
    if not keep.any():
        raise InputError(f"none of the {count} graphs is acyclic")
    if not keep.all():
        message = f"{(~keep).sum()} of the {count} graphs are cyclic, and were dropped"
        warnings.warn(message, MfcdWarning, stacklevel=2)
    if not np.isfinite(logits[keep].max()):
        raise InputError(f"the largest of log_weights must be finite, not {logits[keep].max()}")
    weights = softmax(logits[keep])

    if not isinstance(theta, list | tuple):
        linear = adjacency * _array(theta, "theta", count, d, d)
        return Particles.linear(linear[keep], noise[keep], particle_weights=weights)
    if getattr(model, "activation", "relu") != "relu":
        raise InputError(f"the networks' activation must be 'relu', not {model.activation!r}")
    w1, b1, w2, b2 = (layer[keep] for layer in _layers(theta, count, d))
    return Particles.mlp(adjacency[keep], w1, b1, w2, b2, noise[keep], particle_weights=weights)


def from_cbed(model: Any, *, weighted: bool = True) -> Particles:
    """The current posterior of one of CBED's models, with or without its particles' weights."""
    if getattr(model, "dags", None) is None or not len(model.dags):
        raise InputError("the model has no acyclic graphs yet: call model.update first")
    if hasattr(model.dags[0], "weight_mat"):  # the bootstrap, whose graphs are causaldag.GaussDAG
        return Particles.linear(
            np.array([dag.weight_mat for dag in model.dags]),
            np.sqrt([dag.variances for dag in model.dags]),
        )
    if len(model.posterior) != 3:
        raise InputError(
            "the model's posterior has graphs but no mechanisms: "
            "use dibs_linear, dibs_nonlinear or dag_bootstrap"
        )
    graphs, theta, log_weights = model.posterior
    # In CBED's copy of DiBS this is a standard deviation for networks, and otherwise a variance.
    noise = _array(model.inference_model.obs_noise, "obs_noise")
    std = noise if isinstance(theta, list | tuple) else np.sqrt(noise)
    return from_dibs(graphs, theta, noise_std=std, log_weights=log_weights if weighted else None)


def _layers(theta: Any, count: int, d: int) -> tuple[np.ndarray, ...]:
    """w1, b1, w2 and b2, from a stax network [(W1, b1), (), (W2, b2)] with or without biases."""
    dense = [layer for layer in theta if len(layer)]
    if len(dense) != 2:
        raise InputError(f"theta must have one hidden layer, not {len(dense) - 1}")
    (first, *first_bias), (second, *second_bias) = dense
    width = np.shape(first)[-1]
    w1 = _array(first, "theta's first weights", count, d, d, width)
    w2 = _array(second, "theta's second weights", count, d, width, 1)[..., 0]
    if not first_bias:
        return w1, np.zeros((count, d, width)), w2, np.zeros((count, d))
    b1 = _array(first_bias[0], "theta's first bias", count, d, width)
    return w1, b1, w2, _array(second_bias[0], "theta's second bias", count, d, 1)[..., 0]


def _noise_std(model: Any, noise_std: ArrayLike | None, shape: tuple[int, int]) -> np.ndarray:
    if (model is None) == (noise_std is None):
        raise InputError("give either DiBS's likelihood model or noise_std")
    if model is not None and not hasattr(model, "obs_noise"):
        raise InputError(f"model must be a DiBS likelihood model with obs_noise, not {model!r}")
    if model is None:
        std = _array(noise_std, "noise_std")
    else:
        std = np.sqrt(_array(model.obs_noise, "obs_noise"))
    if std.shape not in ((), shape[1:], shape):
        raise InputError(f"the noise must be one number or one per variable, not {std.shape}")
    return np.broadcast_to(std, shape)


def _acyclic(adjacency: np.ndarray) -> np.ndarray:
    """(P,) bool. Removing the variables without parents, again and again, leaves only cycles."""
    left: np.ndarray = np.ones(adjacency.shape[:2], bool)
    while ((fewer := (adjacency & left[:, :, None]).any(axis=1)) != left).any():
        left = fewer
    return left.sum(axis=1) == 0


def _array(value: Any, name: str, *shape: int) -> np.ndarray:
    array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value, np.float64)
    if shape and array.shape != shape:
        raise InputError(f"{name} must have the shape {shape}, not {array.shape}")
    return array
