"""Numbers that stand for particles, since a torch operator takes only tensors and numbers."""

import sys
from itertools import count
from typing import Any, Self
from weakref import WeakValueDictionary

from mfcd.core.errors import InputError

_keys = count()
_alive: WeakValueDictionary[int, Any] = WeakValueDictionary()


class Keyed:
    """An object that `find` knows by its `_key`. Every copy has a key of its own."""

    _key: int
    _sources: tuple[Any, ...] = ()  # the tensors it was made from that may be asked for a gradient

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        self = super().__new__(cls)
        self._key = next(_keys)
        _alive[self._key] = self
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in vars(self).items() if name not in ("_key", "_sources")}

    def _made_from(self, *arrays: Any) -> Self:
        self._sources = tuple(each for each in arrays if tracked(each))
        return self


def find(key: int) -> Any:
    if (found := _alive.get(key)) is None:
        raise InputError("the particles were deleted before their gradient was computed")
    return found


def tracked(array: Any) -> bool:
    """Whether torch is recording what is done with `array`, for a derivative in either mode."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(array, torch.Tensor):
        return False
    if array.requires_grad and torch.is_grad_enabled():
        return True
    return torch.autograd.forward_ad.unpack_dual(array).tangent is not None
