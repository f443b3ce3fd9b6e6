"""Reports what modules read and make on the controller.

A module is a process of its own, so `local_inputs` does not see which files it opens.
"""

from __future__ import annotations

import functools
import glob
import os
import time
from collections.abc import Callable, Mapping

from ansible import constants, context
from ansible.module_utils.parsing.convert_bool import boolean

from terraform_ansible.protocol.channel import emit
from terraform_ansible.protocol.events import ControllerStep
from terraform_ansible.report import current, dataflow, local_inputs, rsync_filter, tasks
from terraform_ansible.seam import fork, internals, methods, views, wrapping

# A task with one of these arguments makes all of `dest`. In any other, `dest` only means `path`.
_ARGUMENTS_WITH_CONTENT = ("src", "content", "url", "path")


def install() -> None:
    methods.CREATE_ACTION.after(_observe_new_action)
    methods.ADD_INTERNAL_ARGUMENTS.after(_report_source_of_rsync)


def _observe_new_action(action: views.Action) -> None:
    # An action that another one runs is part of the same step.
    if fork.assignment() and not dataflow.is_inside_an_action():
        wrapping.around_run(action, _run_and_report)


def _run_and_report(run: Callable[[], object], action: views.Action) -> object:
    task = action._task
    pulls = tasks.short_action(task) == "synchronize" and task.args.get("mode") == "pull"
    if not _is_local(action) and not (pulls and not task.delegate_to):
        return run()

    # The arguments are copied, since an action can remove some as it runs.
    arguments = dict(task.args)
    serves_others = not _is_local(action) or is_errand(task)
    if serves_others:
        _report_sources(action, arguments)
    if task.check_mode:
        return run()

    named = [arguments.get(key) for key in ("dest", "path", "creates")]
    before = _existing(action, named)
    started = time.time()
    result = run()
    if not isinstance(result, Mapping) or result.get("failed"):
        return result

    products = [arguments.get("creates")]
    if "dest" in arguments and any(key in arguments for key in _ARGUMENTS_WITH_CONTENT):
        products += [arguments["dest"], result.get("dest")]
    after = _existing(action, [*named, result.get("dest"), result.get("path")])
    may_have_built = bool(result.get("changed") and (serves_others or context.CLIARGS.get("check")))
    if before or after or may_have_built:
        assignment = fork.required_assignment()
        step: ControllerStep = {
            "host": assignment.host,
            "task": assignment.task,
            "started": started,
            "ended": time.time(),
            "is_errand": serves_others,
            "may_have_built": may_have_built,
            "paths": sorted(before | after),
            "products": sorted(filter(_is_file, _existing(action, products))),
        }
        emit({"controller_step": step})
    return result


def _is_local(action: views.Action) -> bool:
    return action._connection.transport == "local"


def is_errand(task: views.Task) -> bool:
    """Returns whether a task on the controller serves other hosts, and not the controller."""
    host = fork.required_assignment().host
    if host in constants.LOCALHOST:
        return any(name not in constants.LOCALHOST for name in current.inventory.hosts)
    written = task.get_ds()
    asks_for_controller = isinstance(written, Mapping) and written.get("connection") == "local"
    return asks_for_controller or task.delegate_to not in (None, "", host)


def _report_sources(action: views.Action, arguments: Mapping[str, object]) -> None:
    """Reports the files that the module reads by itself to make `dest`."""
    if boolean(arguments.get("remote_src"), strict=False):
        sources = [str(arguments.get("src") or "")]
    elif "dest" in arguments and isinstance(arguments.get("path"), (str, list)):
        sources = tasks.as_list(arguments["path"])
    else:
        return
    for source in filter(None, sources):
        path = _absolute(action, source)
        # A source can also be a URL, whose password must not be stored as the name of an input.
        is_pattern = glob.has_magic(source) and "://" not in source
        for match in glob.glob(path) if is_pattern else _existing(action, [source]):
            local_inputs.report("read", match)


def _report_source_of_rsync(
    action: views.Action, module_name: str, module_args: views.Variables, task_vars: views.Variables
) -> None:
    """Reports the source of `synchronize`, which by now has found it and chosen where to run."""
    source = str(module_args.get("src"))
    is_rsync = module_name.rpartition(".")[2] == "synchronize"
    if is_rsync and _is_local(action) and os.access(source, os.F_OK):
        options = tasks.as_list(module_args.get("rsync_opts"))
        rules = rsync_filter.rules(source, options, functools.partial(_absolute, action))
        follows_links = boolean(module_args.get("copy_links"), strict=False)
        takes_all = not follows_links and not {"-C", "--cvs-exclude"} & set(options)
        local_inputs.report("read", source, takes_all=takes_all, rules=rules)


def _absolute(action: views.Action, path: str) -> str:
    """Resolves `path` as a module on the controller does, which starts in the playbook's folder."""
    folder = internals.working_folder_of(action._connection)
    chdir = os.path.expanduser(str(action._task.args.get("chdir") or ""))
    return os.path.normpath(os.path.join(folder, chdir, os.path.expanduser(path)))


def _existing(action: views.Action, values: list[object]) -> set[str]:
    """Returns the paths that exist. Unlike `stat`, `access` does not make them local inputs."""
    paths = {_absolute(action, value) for value in values if value and isinstance(value, str)}
    return {path for path in paths if "\0" not in path and os.access(path, os.F_OK)}


def _is_file(existing_path: str) -> bool:
    return not os.access(f"{existing_path}/.", os.F_OK)
