"""Write objects under the names of RLBench's classes, which are not installed."""

import io
import pickle
from typing import Any


class Recorded:
    """Pickles as an instance of the RLBench class with its subclass's name."""

    module = "rlbench.backend.observation"

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)


class Demo(Recorded):
    module = "rlbench.demo"


class BimanualObservation(Recorded):
    pass


class UnimanualObservationData(Recorded):
    pass


class _Pickler(pickle._Pickler):
    """The pickler in Python: the one in C insists on importing every class that it names."""

    def save_global(self, obj: Any, name: Any = None) -> None:
        pickler: Any = self
        if isinstance(obj, type) and issubclass(obj, Recorded):
            pickler.save(obj.module)
            pickler.save(obj.__name__)
            pickler.write(pickle.STACK_GLOBAL)
            pickler.memoize(obj)
        else:
            super().save_global(obj, name)  # type: ignore[misc]


def dumps(value: Any) -> bytes:
    stream = io.BytesIO()
    _Pickler(stream, protocol=4).dump(value)
    return stream.getvalue()
