"""Tells by its name whether a call may write, delete or send something, and so must not be repeated."""

import re

_ONLY_CONVERT = (
    "dataset|dataarray|array|dataframe|datetime|timedelta|numpy|index|series|pandas|delayed|dask"
    "|numeric|frame|dict|list|period|timestamp|xarray|records|pydatetime|container"
)
_EFFECTS = re.compile(
    rf"to_(?!{_ONLY_CONVERT})\w+|tofile|\w*(save|write|upload|store_chunk)\w*|store|dump"
    r"|remove\w*|unlink|rmtree|rm|rmdir|mkdtemp|makedirs|mkdir|urlretrieve"
    r"|system|run|call|input|put(_\w+)?|post|send\w*|execute(many)?|commit|(insert|delete)_\w+"
)


def has_effects(name: str) -> bool:
    return bool(_EFFECTS.fullmatch(name))
