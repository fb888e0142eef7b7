"""Ask and tell, to learn a graph: a client of the journal that fits and plans."""

from mfcd.study.study import Study, load

__all__ = ["Study", "load"]
