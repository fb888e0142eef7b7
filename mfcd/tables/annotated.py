"""AnnData, in memory or in an .h5ad file. Of a file's matrix, only the chosen columns are held."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mfcd.core.errors import InputError, MfcdWarning
from mfcd.tables.cells import text
from mfcd.tables.header import Header
from mfcd.tables.limits import check_length
from mfcd.tables.selection import Selection, column_names

_BLOCK = 1 << 24  # cells of the matrix that are read at once


def read_h5ad(path: Path, selection: Selection) -> pd.DataFrame:
    try:
        import h5py
        from anndata import read_h5ad
        from anndata.io import read_elem, sparse_dataset
    except ImportError:
        raise InputError("reading AnnData needs the package anndata: install it") from None
    with h5py.File(path) as file:
        for part in ("obs", "var", "X"):
            if part not in file:
                raise InputError(f"it is an HDF5 file, but no AnnData: it has no {part!r}")
        try:
            if isinstance(file["obs"], h5py.Dataset):  # as AnnData wrote it before version 0.7
                return from_anndata(read_h5ad(path, backed="r"), selection)
            matrix = file["X"] if isinstance(file["X"], h5py.Dataset) else sparse_dataset(file["X"])
            check_length(matrix.shape[0], 0)
            names = list(map(text, read_elem(file["var"]).index))
            selection.positions(names, matrix.shape[0])
            return _frame(matrix, names, read_elem(file["obs"]), selection)
        except (InputError, MemoryError, Warning):
            raise
        except Exception as error:  # anndata has no error of its own for a malformed part
            raise InputError(f"not a readable AnnData ({error!s:.200})") from None


def from_anndata(data: Any, selection: Selection) -> pd.DataFrame:
    if data.X is None:
        raise InputError("the AnnData has no matrix X")
    return _frame(data.X, list(map(text, data.var_names)), data.obs, selection)


def _frame(matrix: Any, names: list[str], obs: pd.DataFrame, selection: Selection) -> pd.DataFrame:
    chosen = selection.positions(names, matrix.shape[0])
    annotations = column_names(obs)
    labels = Selection((), selection.labels).positions(annotations, 0)
    for at, (name, column) in enumerate(obs.items()):
        if at not in labels and column.dtype.kind == "O" and column.isin(names).any():
            warnings.warn(
                f"obs[{name!r}] holds names of variables; if it says which were set, pass "
                f"columns={{'intervention': {name!r}}}",
                MfcdWarning,
                stacklevel=2,
            )
    frame = pd.DataFrame(_columns(matrix, chosen), obs.index)
    for at in labels:
        frame[frame.shape[1]] = obs.iloc[:, at].array
    frame.columns = [names[at] for at in chosen] + [annotations[at] for at in labels]
    frame.attrs = {"header": Header(names + annotations)}
    return frame


def _columns(matrix: Any, chosen: list[int]) -> np.ndarray:
    rows, width = matrix.shape
    if not chosen or not rows:
        return np.empty((rows, len(chosen)))
    if getattr(matrix, "format", None) == "csc":
        return _dense(matrix[:, np.array(chosen)])
    step = max(_BLOCK // width, 1)
    return np.vstack([_dense(matrix[at : at + step][:, chosen]) for at in range(0, rows, step)])


def _dense(block: Any) -> np.ndarray:
    return block.toarray() if sparse.issparse(block) else np.asarray(block)
