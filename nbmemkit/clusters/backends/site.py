"""Joins a user's jobqueue options to the site's, where jobqueue would let one replace the other."""

from collections.abc import Mapping
from typing import Any

import dask

from ...model.errors import InputError
from . import jobqueue  # noqa: F401 (loads its defaults into Dask's configuration)
from .system import Options

_LISTS = {
    "job_script_prologue": "env_extra",
    "job_extra_directives": "job_extra",
    "worker_extra_args": "extra",
    "job_directives_skip": "header_skip",
}
_CONSULTED = (
    *("job_mem", "job_cpu", "resource_spec", "mem", "lsf_units", "disk"),
    *("local_directory", "log_directory", "python", "shebang"),
)
_ONE_WORD = ("queue", "account", "project", "walltime", "job_name", "log_directory", "interface")


def site_setting(section: str, name: str) -> Any:
    return dask.config.get(f"jobqueue.{section}.{name.replace('_', '-')}", None)


def merged_options(kind: str, given: Mapping[str, Any]) -> Options:
    section = given.get("config_name") or kind
    options = {name: value for name in _CONSULTED if (value := site_setting(section, name)) is not None}
    options.update({name: value for name, value in given.items() if value is not None})
    if kind in ("slurm", "pbs") and "project" in options:
        options.setdefault("account", options.pop("project"))
    elif kind in ("sge", "lsf") and "account" in options:
        options.setdefault("project", options.pop("account"))
    for name, old in _LISTS.items():
        parts = [
            site_setting(section, old),
            site_setting(section, name),
            options.pop(old, None),
            options.get(name),
        ]
        options[name] = _join(
            name, [part for part in parts if part], mapping=(kind, old) == ("htcondor", "job_extra")
        )
    scheduler = {**(site_setting(section, "scheduler_options") or {}), **options.get("scheduler_options", {})}
    options["scheduler_options"] = {"dashboard_address": ":0", **scheduler}
    _refuse_what_cannot_be_carried(options)
    return options


def _join(name: str, parts: list[Any], *, mapping: bool) -> Any:
    if any(isinstance(part, Mapping) != mapping for part in parts):
        raise InputError(f"{name}= must be a {'mapping' if mapping else 'list of lines'} here.")
    if mapping:
        return {key: value for part in parts for key, value in part.items()}
    # jobqueue would put each character of a string on a line of its own.
    return [str(line) for part in parts for line in (part.splitlines() if isinstance(part, str) else part)]


def _refuse_what_cannot_be_carried(options: Options) -> None:
    for name in _ONE_WORD:
        if name in options:
            options[name] = text = str(options[name])
            if not text or any(character.isspace() or character in "\"'#" for character in text):
                raise InputError(f"{name}={text!r} cannot go in a job's header: no spaces, quotes or #.")
    if any("\n" in str(value) for value in (options.get("resource_spec"), *options["job_extra_directives"])):
        raise InputError("A directive cannot have a line break; give a list of directives.")
    if "csh" in options.get("shebang", ""):
        raise InputError('The job script is written for sh; pass shebang="#!/bin/bash".')
