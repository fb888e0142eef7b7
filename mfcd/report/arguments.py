"""The checks on what users hand to the plots and the report."""

from typing import Any

import pandas as pd

from mfcd.core.errors import InputError
from mfcd.posterior.base import Posterior
from mfcd.study import Study


def check_study(study: Any) -> None:
    if not isinstance(study, Study):
        raise InputError(
            f"study must be a Study, such as `mfcd.load(path)` returns, not {_kind(study)}"
        )


def check_posterior(posterior: Any) -> None:
    if not isinstance(posterior, Posterior):
        raise InputError(
            f"posterior must be `study.posterior` or come from `mfcd.fit`, not {_kind(posterior)}"
        )


def check_errors(errors: Any) -> None:
    if not isinstance(errors, pd.DataFrame) or not {"cost", "expected_shd"} <= {*errors.columns}:
        raise InputError("errors must be a DataFrame with the columns 'cost' and 'expected_shd'")


def _kind(given: object) -> str:
    return repr(given) if given is None or isinstance(given, str) else type(given).__name__
