"""Tells by its name whether a call may write, delete or send something."""

import re

_FORMATS = (
    "netcdf|zarr|csv|parquet|hdf|sql|gbq|json|pickle|excel|feather|orc|raster|file|stata|postgis|icechunk|npy"
)
_WRITES = re.compile(
    rf"to_({_FORMATS})\w*|tofile|\w*(save|write|upload|store_chunk)\w*|store|dump|unlink|rmtree|rm|rmdir|mkdir|makedirs"
    r"|urlretrieve|put(_file|_object)?|post|send\w*|execute(many)?|commit|(insert|delete)_\w+"
)
_ONLY_CONVERT = "dataset|dataarray|array|dataframe|datetime|timedelta|numpy|index|series|pandas|delayed|dask"
_MAY_HAVE_EFFECTS = re.compile(rf"to_(?!{_ONLY_CONVERT})\w+|remove\w*|mkdtemp|system|run|call|input")


def writes(name: str) -> bool:
    return bool(_WRITES.fullmatch(name))


def may_have_effects(name: str) -> bool:
    """More cautious, for code that is to run again with nothing to guard it."""
    return writes(name) or bool(_MAY_HAVE_EFFECTS.fullmatch(name))
