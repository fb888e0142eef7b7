"""Ask and tell: a study, its log of experiments, and the file that keeps them."""

from mfcd.study.study import Study, load

__all__ = ["Study", "load"]
