"""xarray refuses to write chunks of unequal sizes to Zarr. So data that gets other chunks goes through `mk.to_zarr`."""

from ..usercode.edits import Edit
from ..usercode.script import Script
from ..usercode.sites import Site

_BLIND_TO_CHUNKS = {"mode", "consolidated", "zarr_format", "group", "storage_options", "compute"}


def through_our_writer(script: Script, call: Site) -> list[Edit]:
    """For the `to_zarr` of one of xarray's objects. Nothing if an argument may say how the store is cut."""
    if len(call.node.args) != 1 or not {one.arg for one in call.node.keywords} <= _BLIND_TO_CHUNKS:
        return []
    module, needs = script.module("nbmemkit", "mk")
    arguments = ", ".join(call.at(one).text for one in (*call.node.args, *call.node.keywords))
    return call.made_a_function(f"{module}.to_zarr", f", {arguments})", needs)
