"""The settings of the Licence method."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

import torch

from mfcd.core.errors import InputError, position


@dataclass(frozen=True)
class Options:
    """The paper gives β and the range of λ. The other values are ours."""

    mechanism: str = "linear"
    width: int = 5  # hidden units of an MLP
    beta: float = 0.8  # β, the weight of the graph prior f
    acyclicity: float = 1000.0  # λ₁: one more cycle must cost more than an edge usually gains
    sparsity: float = 5.0  # λ₂
    independence: float = 1e-7  # λ; 0 is the ablation "w/o reg"
    cascade: bool = True  # False is the ablation "w/o rel"
    link_std: float = 0.1  # σ of the prior's links, whose a is 1 and b is 0
    rank: int | None = None  # K, the rows of S and T; as many as variables unless given
    start: str = "ordered"
    restarts: int = 8
    steps: int | None = None  # the mechanism's own default unless given
    device: str = "cpu"

    @staticmethod
    def parse(given: Mapping[str, Any]) -> "Options":
        for name in given:
            position("option of method 'licence'", name, [each.name for each in fields(Options)])
        return Options(**given)

    def __post_init__(self) -> None:
        position("mechanism", self.mechanism, ["linear", "mlp"])
        position("start", self.start, ["ordered", "random"])
        for name in ("width", "rank", "restarts", "steps"):
            value = getattr(self, name)
            if value is None and name in ("rank", "steps"):
                continue
            if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
                raise InputError(f"{name} must be a positive whole number, not {value!r}")
        for name in ("beta", "acyclicity", "sparsity", "independence", "link_std"):
            value = getattr(self, name)
            if (
                isinstance(value, bool)
                or not isinstance(value, Real)
                or not 0 <= float(value) < math.inf
            ):
                raise InputError(f"{name} must be a number, zero or more, not {value!r}")
        if self.width < 2:
            raise InputError("width must be at least 2")
        if self.link_std == 0:
            raise InputError("link_std must be above zero")
        if not isinstance(self.cascade, bool):
            raise InputError(f"cascade must be true or false, not {self.cascade!r}")
        gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        devices = ["cpu", "cuda", *gpus] if gpus else ["cpu"]
        if str(self.device) not in devices:
            raise InputError(
                f"device is {self.device!r}, but torch finds only {', '.join(devices)}"
            )
