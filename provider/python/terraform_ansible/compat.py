"""Everything that the provider uses of Ansible and that Ansible does not promise to keep.

That is its underscore names, its internal modules and the methods that are wrapped here. Each is
declared below, in the list of every feature that needs it, and `startup` checks those lists before
it installs anything. Other modules go through the functions at the end of this one.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import inspect
import multiprocessing
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ansible
import jinja2
from ansible import context
from ansible.plugins import loader
from ansible.plugins.action import ActionBase
from ansible.release import __version__

ANSIBLE_FOLDER = Path(ansible.__file__).parent

# The major and the minor version of ansible-core.
ANSIBLE_RELEASE = tuple(int(part) for part in __version__.split(".")[:2])


@dataclass(frozen=True)
class Name:
    """Something that `module` has, under a dotted `path` such as `Class.method`."""

    module: str
    path: str

    def exists(self) -> bool:
        return hasattr(self.owner(), self.last_part())

    def owner(self) -> Any:
        parents = self.path.split(".")[:-1]
        return functools.reduce(getattr, parents, importlib.import_module(self.module))

    def last_part(self) -> str:
        return self.path.rpartition(".")[2]

    def label(self) -> str:
        return self.path if "." in self.path else f"{self.module}.{self.path}"


class Method(Name):
    """A method that is wrapped, for what Ansible's callbacks do not offer."""

    def wrap(self, wrapper: Callable[..., Any]) -> None:
        wrap(self.owner(), self.last_part(), wrapper)


class InstanceAttribute(Name):
    """An attribute that only instances have.

    Making an instance can be slow or have effects, so this looks for a method that uses the name.
    """

    def exists(self) -> bool:
        if super().exists():
            return True
        return any(
            self.last_part() in inspect.unwrap(member).__code__.co_names
            for ancestor in self.owner().__mro__
            for member in vars(ancestor).values()
            if inspect.isfunction(member)
        )


class WordInSource(Name):
    """A key or a name that is only to be seen in the text of `module`, which is not imported."""

    def exists(self) -> bool:
        spec = importlib.util.find_spec(self.module)
        if spec is None or spec.origin is None:
            return False
        source = Path(spec.origin).read_text(encoding="utf-8")
        # The word comes first in the pattern, since that makes the search many times faster.
        return re.search(rf"{self.path}\b(?<!\w{self.path})", source) is not None


_ACTION = "ansible.plugins.action"
_CALLBACK = "ansible.plugins.callback"
_CONNECTION = "ansible.plugins.connection"
_LOADER = "ansible.plugins.loader"
_MODULE_COMMON = "ansible.executor.module_common"
_TASK_RESULT = "ansible.executor.task_result"
_STRATEGY = "ansible.plugins.strategy"
_HOSTVARS = "ansible.vars.hostvars"
_QUEUE_MANAGER = "ansible.executor.task_queue_manager"
_PLAY_ITERATOR = "ansible.executor.play_iterator"

CREATE_ACTION = Method(_ACTION, "ActionBase.__init__")
RUN_ACTION = Method(_ACTION, "ActionBase.run")
ADD_INTERNAL_ARGUMENTS = Method(_ACTION, "ActionBase._update_module_args")
EXECUTE_COMMAND = Method(_ACTION, "ActionBase._low_level_execute_command")
EXECUTE_MODULE = Method(_ACTION, "ActionBase._execute_module")
BUILD_PAYLOAD = Method(_ACTION, "modify_module")
FIND_MODULE_UTIL = Method(_MODULE_COMMON, "LegacyModuleUtilLocator.__init__")
NEEDS_TEMPORARY_FOLDER = Method(_ACTION, "ActionBase._early_needs_tmp_path")
MAKE_TEMPORARY_FOLDER = Method(_ACTION, "ActionBase._make_tmp_path")
REMOVE_TEMPORARY_FOLDER = Method(_ACTION, "ActionBase._remove_tmp_path")
TRANSFER_FILE = Method(_ACTION, "ActionBase._transfer_file")
FORMAT_DIFF = Method(_CALLBACK, "CallbackBase._get_diff")
FORMAT_ITEM_LABEL = Method(_CALLBACK, "CallbackBase._get_item_label")
FORMAT_RESULT = Method(_CALLBACK, "CallbackBase._dump_results")
PRINT_EXCEPTION = Method(_CALLBACK, "CallbackBase._handle_exception")
SET_CONNECTION_OPTIONS = Method(_CONNECTION, "ConnectionBase.set_options")
LOAD_FILTER = Method(_LOADER, "filter_loader.get")
LOAD_PLUGIN_FILE = Method(_LOADER, "PluginLoader._load_module_source")
LOAD_LOOKUP = Method(_LOADER, "lookup_loader.get")
LOAD_TEST = Method(_LOADER, "test_loader.get")
RUN_TASK = Method("ansible.executor.task_executor", "TaskExecutor.run")
RUN_META = Method(_STRATEGY, "StrategyBase._execute_meta")
QUEUE_TASK = Method(_STRATEGY, "StrategyBase._queue_task")
PROCESS_RESULTS = Method(_STRATEGY, "StrategyBase._process_pending_results")
GET_HOSTS_LEFT = Method(_STRATEGY, "StrategyBase.get_hosts_left")
MAKE_BATCHES = Method(
    "ansible.executor.playbook_executor", "PlaybookExecutor._get_serialized_batches"
)
RESOLVE_VARIABLE = Method("jinja2.runtime", "Context.resolve_or_missing")
CALL_FUNCTION = Method("jinja2.runtime", "Context.call")
COMPILE_NODE = Method("jinja2.compiler", "CodeGenerator.visit")
COMPILE_COMPARISON = Method("jinja2.compiler", "CodeGenerator.visit_Compare")
COMPILE_SUBSCRIPT = Method("jinja2.compiler", "CodeGenerator.visit_Getitem")
READ_HOST = Method(_HOSTVARS, "HostVars.__getitem__")
LIST_HOSTS = Method(_HOSTVARS, "HostVars.__iter__")
READ_HOST_VARIABLE = Method(_HOSTVARS, "HostVarsVars.__getitem__")
TEST_HOST_VARIABLE = Method(_HOSTVARS, "HostVarsVars.__contains__")
LIST_HOST_VARIABLES = Method(_HOSTVARS, "HostVarsVars.__iter__")
READ_INVENTORY_VARIABLES = Method("ansible.vars.manager", "get_vars_from_inventory_sources")
ACCEPT_KEYWORD = Method("ansible.playbook.base", "FieldAttributeBase.get_validated_value")
FINISH_TASK = Method("ansible.playbook.task", "Task.post_validate")
PRINT = Method("ansible.utils.display", "Display.display")
PRINT_VERBOSE = Method("ansible.utils.display", "Display.vvv")
COUNT_RESULT = Method("ansible.executor.stats", "AggregateStats.increment")
DECRYPT = Method("ansible.parsing.vault", "VaultLib.decrypt_and_get_vault_id")
GET_HOSTS = Method("ansible.inventory.manager", "InventoryManager.get_hosts")
IS_SELECTED_BY_TAGS = Method("ansible.playbook.taggable", "Taggable.evaluate_tags")
RUN_BATCH = Method(_QUEUE_MANAGER, "TaskQueueManager.run")
NOTIFY_HANDLER = Method("ansible.playbook.handler", "Handler.notify_host")
SET_FACTS = Method("ansible.vars.manager", "VariableManager.set_host_facts")

# The argument that asks a module for a diff.
DIFF_ARGUMENT = "_ansible_diff"

# The argument of `synchronize` for the `ssh` of `rsync`. It belongs to a collection, so it is not
# checked at start-up. A module that lacks it refuses to run.
RSYNC_SSH_ARGUMENT = "_ssh_args"

# The environment variables that configure Ansible start with these. If one changed, replays would
# only be rarer, and the same goes for the name of the module in which Python has `Mapping.get`.
SETTING_PREFIXES = ("ANSIBLE_", "_ANSIBLE_")
MODULE_OF_MAPPING = "_collections_abc"

# The function that the program around each module's code defines and calls.
MODULE_WRAPPER_FUNCTION = "_ansiballz_main"

# Many forks import these. One that a release lacks only makes a check slower.
IMPORTED_BY_FORKS = (
    "ansible.module_utils._internal._json._profiles._module_legacy_c2m",
    "ansible.module_utils._internal._json._profiles._module_legacy_m2c",
    "ansible.plugins.action.copy",
    "ansible.plugins.filter.core",
    "ansible.plugins.test.core",
)

_ACTION_TASK = InstanceAttribute(_ACTION, "ActionBase._task")
_ACTION_CONNECTION = InstanceAttribute(_ACTION, "ActionBase._connection")
_NEEDS_CONNECTION = Name(_ACTION, "ActionBase._requires_connection")
_EXECUTOR_TASK = InstanceAttribute("ansible.executor.task_executor", "TaskExecutor._task")
_RUNS_ON_CONTROLLER = Name(_CONNECTION, "NetworkConnectionBase._remote_is_local")
_HOSTS_OF_BATCH = InstanceAttribute(_STRATEGY, "StrategyBase._hosts_cache")
_FREE_FORM_ARGUMENT = WordInSource("ansible.parsing.mod_args", "_raw_params")
# A task has the argument that has no name under this key.
FREE_FORM_KEY = _FREE_FORM_ARGUMENT.path
_WINDOWS_SHELL = (
    InstanceAttribute(_CONNECTION, "ConnectionBase._shell"),
    WordInSource("ansible.plugins.shell.powershell", "_IS_WINDOWS"),
)

_RESULT_PARTS: tuple[Name, ...]
_MODULE_START: tuple[Name, ...]
_LAZY_VALUES: tuple[Name, ...]
_FACT_CACHE_PLUGIN: tuple[Name, ...]
# `resident/payload.py` finds a module's name, arguments and code under these words.
_PAYLOAD_WORDS: tuple[str, ...]
if ANSIBLE_RELEASE >= (2, 19):
    EVALUATE_TEMPLATE = Method("ansible._internal._templating._engine", "TemplateEngine.template")
    GET_ITEM = Method("ansible._internal._templating._jinja_bits", "AnsibleEnvironment.getitem")
    GET_ATTRIBUTE = Method(
        "ansible._internal._templating._jinja_bits", "AnsibleEnvironment.getattr"
    )
    FIND_JINJA_PLUGIN = Method(
        "ansible._internal._templating._jinja_plugins", "JinjaPluginIntercept.__getitem__"
    )
    _LAZY_VALUES = (Name("ansible._internal._templating._lazy_containers", "_LazyValue"),)
    _FACT_CACHE_PLUGIN = ()
    _RESULT_PARTS = (
        Name(_TASK_RESULT, "CallbackTaskResult.host"),
        Name(_TASK_RESULT, "CallbackTaskResult.task"),
        Name(_TASK_RESULT, "CallbackTaskResult.result"),
    )
    _MODULE_START = (
        WordInSource("ansible.module_utils._internal._ansiballz._loader", "run_module"),
    )
    _PAYLOAD_WORDS = ("module_fqn", "params", "zip_data", "rlimit_nofile", "b_module_data")
else:
    EVALUATE_TEMPLATE = Method("ansible.template", "Templar.template")
    GET_ITEM = Method("ansible.template", "AnsibleEnvironment.getitem")
    GET_ATTRIBUTE = Method("ansible.template", "AnsibleEnvironment.getattr")
    FIND_JINJA_PLUGIN = Method("ansible.template", "JinjaPluginIntercept.__getitem__")
    _LAZY_VALUES = ()
    _FACT_CACHE_PLUGIN = (InstanceAttribute("ansible.vars.fact_cache", "FactCache._plugin"),)
    _RESULT_PARTS = (
        InstanceAttribute(_TASK_RESULT, "TaskResult._host"),
        InstanceAttribute(_TASK_RESULT, "TaskResult._task"),
        InstanceAttribute(_TASK_RESULT, "TaskResult._result"),
    )
    _MODULE_START = (
        Name("ansible.module_utils.basic", "_ANSIBLE_ARGS"),
        WordInSource("ansible.module_utils.common.respawn", "_module_fqn"),
        WordInSource("ansible.module_utils.common.respawn", "_modlib_path"),
    )
    _PAYLOAD_WORDS = ("mod_name", "ANSIBALLZ_PARAMS", "ZIPDATA")

# From 2.22, Ansible masks secrets in a result before any callback gets it, even in its keys.
_MASKS_KEYS = ANSIBLE_RELEASE >= (2, 22)
if _MASKS_KEYS:
    _RESULT_PARTS += (
        InstanceAttribute(_TASK_RESULT, "CallbackTaskResult._CallbackTaskResult__utr"),
    )

# The code in `host` cannot import this module. It uses the controller's `module_utils`, which
# Ansible sends along with each module, so its names are checked here.
_USED_ON_HOSTS = (
    *_MODULE_START,
    Name("ansible.module_utils.common.warnings", "_global_warnings"),
    Name("ansible.module_utils.common.warnings", "_global_deprecations"),
    WordInSource(_ACTION, "_ansible_tmpdir"),
    WordInSource(_ACTION, "_ansible_check_mode"),
)

FOR_EVENTS = (
    *_RESULT_PARTS,
    InstanceAttribute("ansible.playbook.base", "Base._uuid"),
    InstanceAttribute("ansible.playbook.task", "Task._role"),
    InstanceAttribute("ansible.vars.manager", "VariableManager._inventory"),
    _FREE_FORM_ARGUMENT,
    _ACTION_TASK,
    InstanceAttribute("ansible.playbook.task", "Task._parent"),
    RUN_ACTION,
    LOAD_LOOKUP,
    COUNT_RESULT,
)

FOR_DATAFLOW = (
    RUN_TASK,
    RUN_META,
    CREATE_ACTION,
    RESOLVE_VARIABLE,
    READ_HOST_VARIABLE,
    LOAD_LOOKUP,
    EVALUATE_TEMPLATE,
    ACCEPT_KEYWORD,
    _EXECUTOR_TASK,
    READ_HOST,
    LIST_HOSTS,
    TEST_HOST_VARIABLE,
    LIST_HOST_VARIABLES,
    GET_ITEM,
    GET_ATTRIBUTE,
    InstanceAttribute(_HOSTVARS, "HostVarsVars._vars"),
)

FOR_CHANGES = (
    CREATE_ACTION,
    EXECUTE_COMMAND,
    InstanceAttribute(_ACTION, "ActionBase._templar"),
    _RUNS_ON_CONTROLLER,
)

FOR_SPARED_FAILURES = (
    RUN_BATCH,
    PROCESS_RESULTS,
    _HOSTS_OF_BATCH,
    InstanceAttribute(_STRATEGY, "StrategyBase._tqm"),
    InstanceAttribute(_QUEUE_MANAGER, "TaskQueueManager._failed_hosts"),
    InstanceAttribute(_QUEUE_MANAGER, "TaskQueueManager._unreachable_hosts"),
    Name(_QUEUE_MANAGER, "TaskQueueManager.RUN_FAILED_BREAK_PLAY"),
    InstanceAttribute(_PLAY_ITERATOR, "PlayIterator.batch_size"),
)

FOR_MISSING_VALUES = (CREATE_ACTION, _ACTION_TASK)

FOR_BYSTANDERS = (
    RUN_TASK,
    QUEUE_TASK,
    GET_HOSTS_LEFT,
    MAKE_BATCHES,
    RUN_META,
    _HOSTS_OF_BATCH,
    InstanceAttribute(_PLAY_ITERATOR, "PlayIterator.end_play"),
)

FOR_VARS_DIRECTORIES = (READ_INVENTORY_VARIABLES,)

FOR_PROBES = (RUN_TASK, _EXECUTOR_TASK)

FOR_LOCAL_INPUTS = (
    InstanceAttribute("ansible.playbook.role", "Role._role_path"),
    _FREE_FORM_ARGUMENT,
)

FOR_CONTROLLER_TASKS = (CREATE_ACTION, ADD_INTERNAL_ARGUMENTS, _ACTION_TASK, _ACTION_CONNECTION)

FOR_VAULT = (DECRYPT, InstanceAttribute("ansible.parsing.dataloader", "DataLoader._vault"))

FOR_SSH_OPTIONS = (SET_CONNECTION_OPTIONS, CREATE_ACTION, _ACTION_TASK, _ACTION_CONNECTION)

FOR_LOGINS = (
    *FOR_SSH_OPTIONS,
    RUN_BATCH,
    WordInSource("ansible.plugins.connection.ssh", "_bare_run"),
)

FOR_SIDE_CONNECTIONS = (CREATE_ACTION, ADD_INTERNAL_ARGUMENTS, _ACTION_CONNECTION)

FOR_MODULE_DIFFS = (ADD_INTERNAL_ARGUMENTS, WordInSource(_ACTION, "_ansible_diff"), _ACTION_TASK)

FOR_GAPS = (ADD_INTERNAL_ARGUMENTS, _ACTION_TASK, _ACTION_CONNECTION)

FOR_SCOPE = (GET_HOSTS,)

FOR_LOCKS = (RUN_BATCH, RUN_ACTION)

CLEAR_FACTS = Method("ansible.vars.manager", "VariableManager.clear_facts")

FOR_INVENTORY_CACHE = (CLEAR_FACTS,)

FOR_FACT_CACHE = (
    SET_FACTS,
    CLEAR_FACTS,
    InstanceAttribute("ansible.vars.manager", "VariableManager._fact_cache"),
    *_FACT_CACHE_PLUGIN,
)

FOR_DEBTS = (
    RUN_BATCH,
    GET_HOSTS_LEFT,
    QUEUE_TASK,
    RUN_META,
    NOTIFY_HANDLER,
    CREATE_ACTION,
    EXECUTE_COMMAND,
    Name(_STRATEGY, "StrategyBase.search_handlers_by_notification"),
    Name("ansible.playbook.play", "Play.compile_roles_handlers"),
    Name(_ACTION, "ActionBase._get_remote_user"),
    InstanceAttribute(_PLAY_ITERATOR, "PlayIterator._play"),
    Name(_PLAY_ITERATOR, "PlayIterator.get_next_task_for_host"),
    InstanceAttribute("ansible.playbook.task", "Task.implicit"),
)

FOR_HELD_BACK_TASKS = (CREATE_ACTION, _ACTION_TASK, _ACTION_CONNECTION, _NEEDS_CONNECTION)

FOR_IGNORED_DRIFT = (CREATE_ACTION, _ACTION_TASK, _NEEDS_CONNECTION)

FOR_RETRIES = (CREATE_ACTION, _ACTION_TASK, InstanceAttribute(_ACTION, "ActionBase._templar"))

FOR_INTERLOCK = (Name("ansible.context", "CLIARGS"), Name("ansible.context", "CLIArgs"))

FOR_INLINE_PLAYBOOK = (
    *FOR_INTERLOCK,
    WordInSource("ansible.cli.playbook", "playbook_paths"),
)

FOR_CENSORING = (
    FORMAT_DIFF,
    FORMAT_ITEM_LABEL,
    FORMAT_RESULT,
    PRINT_EXCEPTION,
    PRINT,
    PRINT_VERBOSE,
    FINISH_TASK,
    CREATE_ACTION,
    _ACTION_TASK,
    _ACTION_CONNECTION,
    *_WINDOWS_SHELL,
)

FOR_PROMPTS = (RUN_ACTION, _ACTION_TASK)

FOR_PROLOGUE = (
    IS_SELECTED_BY_TAGS,
    RUN_BATCH,
    InstanceAttribute("ansible.playbook", "Playbook._entries"),
    InstanceAttribute("ansible.playbook.play", "Play._included_path"),
    CREATE_ACTION,
    _ACTION_TASK,
    _RUNS_ON_CONTROLLER,
    _ACTION_CONNECTION,
    *_WINDOWS_SHELL,
)

_FOR_PAYLOADS = (
    *(WordInSource(_MODULE_COMMON, word) for word in (MODULE_WRAPPER_FUNCTION, *_PAYLOAD_WORDS)),
    Name("ansible.constants", "DEFAULT_LOCAL_TMP"),
    Name(_LOADER, "module_utils_loader._get_paths"),
    *_USED_ON_HOSTS,
)

_OF_LOCATOR = ("found", "output_path", "source_code")

FOR_RECORDING = (
    RESOLVE_VARIABLE,
    CREATE_ACTION,
    EXECUTE_COMMAND,
    MAKE_TEMPORARY_FOLDER,
    REMOVE_TEMPORARY_FOLDER,
    TRANSFER_FILE,
    LOAD_FILTER,
    LOAD_LOOKUP,
    LOAD_TEST,
    LOAD_PLUGIN_FILE,
    FIND_JINJA_PLUGIN,
    CALL_FUNCTION,
    COMPILE_NODE,
    COMPILE_COMPARISON,
    COMPILE_SUBSCRIPT,
    GET_ITEM,
    GET_ATTRIBUTE,
    *_LAZY_VALUES,
    _ACTION_TASK,
    _ACTION_CONNECTION,
    *_WINDOWS_SHELL,
    _RUNS_ON_CONTROLLER,
    InstanceAttribute("ansible.plugins", "AnsibleJinja2Plugin._function"),
    WordInSource(_LOADER, "_original_path"),
    *_FOR_PAYLOADS,
)

FOR_RUNNERS = (
    EXECUTE_MODULE,
    BUILD_PAYLOAD,
    FIND_MODULE_UTIL,
    EXECUTE_COMMAND,
    RUN_META,
    NEEDS_TEMPORARY_FOLDER,
    MAKE_TEMPORARY_FOLDER,
    REMOVE_TEMPORARY_FOLDER,
    _ACTION_TASK,
    _ACTION_CONNECTION,
    _FREE_FORM_ARGUMENT,
    *_WINDOWS_SHELL,
    *(InstanceAttribute(_MODULE_COMMON, f"ModuleUtilLocatorBase.{name}") for name in _OF_LOCATOR),
    Name(_ACTION, "ActionBase._configure_module"),
    Name(_ACTION, "ActionBase._is_pipelining_enabled"),
    Name(_ACTION, "ActionBase._is_become_unprivileged"),
    Name(_ACTION, "ActionBase._get_remote_user"),
    *_FOR_PAYLOADS,
)

# This one is Python's own, but it is only needed because of how Ansible's forks talk.
FOR_FORK_SOCKET = (InstanceAttribute("multiprocessing.process", "BaseProcess._config"),)


def missing(names: Iterable[Name]) -> list[str]:
    """The labels of those `names` that this Ansible lacks."""
    labels = []
    for name in names:
        try:
            exists = name.exists()
        except (ImportError, AttributeError):
            exists = False
        if not exists:
            labels.append(name.label())
    return labels


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replaces `owner.name` by `wrapper`, which gets the original as its first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, replacement)


@dataclass(frozen=True)
class Result:
    """What Ansible hands to a callback when a task or an item has ended."""

    host: str
    task: Any
    values: Mapping[str, Any]
    # These come from the result itself, since `no_log` and masking can hide its values.
    is_changed: bool
    is_unreachable: bool


# This takes a key of a result, its real value and its masked one, and returns the one to use.
ChooseValue = Callable[[Any, Any, Any], Any]


def unpack_result(result: Any, choose: ChooseValue) -> Result:
    if ANSIBLE_RELEASE >= (2, 19):
        host, task, values = result.host, result.task, result.result
    else:
        host, task, values = result._host, result._task, result._result
    if _MASKS_KEYS:
        whole = result._CallbackTaskResult__utr
        is_censored = task.no_log or whole.no_log
        unmasked = whole.as_result_dict(for_callback=True, censor_callback_result=is_censored)
        values = _with_keys_of(unmasked, values, choose)
    return Result(host.name, task, values, bool(result.is_changed()), bool(result.is_unreachable()))


def _with_keys_of(unmasked: Any, masked: Any, choose: ChooseValue) -> Any:
    """Restores the keys, since a secret such as `a` would leave none that could be looked up."""
    if isinstance(unmasked, list) and isinstance(masked, list):
        return [
            _with_keys_of(real, shown, choose)
            for real, shown in zip(unmasked, masked, strict=False)
        ]
    if not isinstance(unmasked, Mapping) or not isinstance(masked, Mapping):
        return masked
    changed_keys = (key for key in masked if key not in unmasked)
    restored = {}
    for key, value in unmasked.items():
        masked_key = key if key in masked else next(changed_keys, None)
        restored[key] = _with_keys_of(value, choose(key, value, masked.get(masked_key)), choose)
    return restored


def was_skipped(strategy_result: Any) -> bool:
    """This takes a result as a strategy has it, which is not what a callback gets."""
    if hasattr(strategy_result, "utr"):
        return bool(strategy_result.utr.skipped)
    return bool(strategy_result.is_skipped())


@dataclass(frozen=True)
class Ending:
    """How a task ended on a host, as a strategy has it."""

    host: str
    task: Any
    has_failed: bool
    is_unreachable: bool


def ending_of(result: Any) -> Ending:
    if hasattr(result, "utr"):
        return Ending(result.host.name, result.task, result.utr.failed, result.utr.unreachable)
    if ANSIBLE_RELEASE >= (2, 19):
        host, task = result.host, result.task
    else:
        host, task = result._host, result._task
    return Ending(host.name, task, result.is_failed(), result.is_unreachable())


def batch_of(strategy: Any) -> list[str]:
    names: list[str] = strategy._hosts_cache
    return names


def play_of(iterator: Any) -> Any:
    return iterator._play


def is_through(iterator: Any, host: Any) -> bool:
    """Whether the play has no task left for the host."""
    return iterator.get_next_task_for_host(host, peek=True)[1] is None


def handlers_for(strategy: Any, iterator: Any, notification: str) -> list[Any]:
    return list(strategy.search_handlers_by_notification(notification, iterator))


def evaluate_handler_names(strategy: Any, iterator: Any) -> None:
    """Ansible fills in a handler's name when a search first passes it, and this one passes all."""
    handlers_for(strategy, iterator, "\0")


def fact_cache_of(variable_manager: Any) -> Any:
    """Returns the cache plugin. Before 2.19 it is None if the configured one failed to load."""
    cache = variable_manager._fact_cache
    return cache if ANSIBLE_RELEASE >= (2, 19) else getattr(cache, "_plugin", None)


def needs_connection(action: Any) -> bool:
    return bool(action._requires_connection)


def remote_user_of(action: Any) -> str:
    return str(action._get_remote_user())


def queue_manager_of(strategy: Any) -> Any:
    return strategy._tqm


def stopped_hosts(queue_manager: Any) -> tuple[dict[str, bool], dict[str, bool]]:
    """Ansible's own lists of the hosts that have failed, and of those that are unreachable."""
    return queue_manager._failed_hosts, queue_manager._unreachable_hosts


def unevaluated(variables_of_host: Any) -> Any:
    """This takes an entry of `hostvars`."""
    return variables_of_host._vars


def templar_of(action: Any) -> Any:
    return action._templar


def run_on_host(action: Any, script: str, may_become: bool = True) -> Any:
    return action._low_level_execute_command(script, sudoable=may_become)


def pipes_modules_as_usual(action: Any) -> bool:
    """Whether a payload goes untouched from Ansible's builder to the input of a host's Python."""
    steps = ("_configure_module", "_low_level_execute_command")
    is_usual = all(getattr(type(action), name) is getattr(ActionBase, name) for name in steps)
    return is_usual and bool(action._is_pipelining_enabled("new"))


def bytes_of_payload(built: Any) -> bytes:
    content: bytes = built[0] if isinstance(built, tuple) else built.b_module_data
    return content


def module_utils_folders() -> list[str]:
    folders: list[str] = loader.module_utils_loader._get_paths(subdirs=False)
    return folders


def temporary_place(action: Any) -> list[str]:
    """What decides where on its host an action makes its temporary folder."""
    parts = (action._get_remote_user(), action._is_become_unprivileged())
    return [str(part) for part in (*parts, action.get_shell_option("remote_tmp"))]


def make_and_remove_temporary_folder(action: Any) -> None:
    action._remove_tmp_path(action._make_tmp_path())


def builtin_name(plugin: Any) -> str | None:
    """It goes by the plugin's file, since a user's plugin can take the name of a built-in one."""
    file = Path(sys.modules[type(plugin).__module__].__file__ or "")
    return file.stem if file.is_relative_to(ANSIBLE_FOLDER) else None


def stored_values(container: Any) -> list[Any]:
    """What a dictionary, a list or a tuple holds, with no template in it evaluated."""
    if isinstance(container, dict):
        values: Iterable[Any] = dict.values(container)
    else:
        values = (list if isinstance(container, list) else tuple).__iter__(container)
    return [each.value if type(each).__name__ == "_LazyValue" else each for each in values]


def serves_plugins(file: str) -> bool:
    """Whether `file` is part of Ansible's own machinery, which any plugin can call on."""
    if not file.startswith(f"{ANSIBLE_FOLDER}/"):
        return False
    inside = file.removeprefix(f"{ANSIBLE_FOLDER}/")
    machinery = ("_internal/", "config/", "parsing/", "template/", "utils/", "vars/", "playbook/")
    bases = ("plugins/__init__.py", "plugins/loader.py", "plugins/lookup/__init__.py")
    reaches_out = inside.startswith(("utils/cmd_functions.py", "utils/encrypt.py"))
    return inside.startswith((*machinery, *bases)) and not reaches_out


def id_of(play_or_task: Any) -> str:
    """An id that copies share, and that differs from run to run."""
    return str(play_or_task._uuid)


def parent_of(task_or_block: Any) -> Any:
    return task_or_block._parent


def role_of(task: Any) -> Any:
    return task._role


def folder_of_role(role: Any) -> Any:
    """The folder as Ansible found it. The public `get_role_path` would resolve links."""
    return role._role_path


def free_form_argument(task: Any) -> Any:
    """The argument that has no name, as `end_play` in `meta: end_play`."""
    return task.args.get(FREE_FORM_KEY)


def inventory_of(play: Any) -> Any:
    return play.get_variable_manager()._inventory


def vault_of(data_loader: Any) -> Any:
    return data_loader._vault


def replace_plays(playbook: Any, plays: list[Any]) -> None:
    playbook._entries[:] = plays


def copy_playbook_folder(source_play: Any, target_play: Any) -> None:
    """A play from `import_playbook` finds its files and `group_vars` beside its own playbook."""
    target_play._included_path = source_play._included_path


def task_to_start_at() -> Any:
    return context.CLIARGS.get("start_at_task")


def set_option(name: str, value: Any) -> None:
    """Changes what this process takes to have been on Ansible's command line."""
    context.CLIARGS = context.CLIArgs({**context.CLIARGS, name: value})


def task_of(action_or_executor: Any) -> Any:
    return action_or_executor._task


def connection_of(action: Any) -> Any:
    return action._connection


def wrap_ssh_attempt(connection: Any, wrapper: Callable[..., Any]) -> None:
    """Wraps each single start of `ssh`. A plugin that only passes for Ansible's has none."""
    if hasattr(connection, "_bare_run"):
        wrap(connection, "_bare_run", wrapper)


def has_windows_shell(connection: Any) -> bool:
    return bool(getattr(connection._shell, "_IS_WINDOWS", False))


def runs_modules_on_controller(connection: Any) -> bool:
    """This holds for the connections to network devices."""
    return bool(getattr(connection, "_remote_is_local", False))


def file_of_jinja_plugin(plugin: Any) -> str:
    """The file that a filter or a test was loaded from. It is empty for Jinja's own."""
    return str(getattr(plugin, "_original_path", None) or "")


def function_of_jinja_plugin(plugin: Any) -> Any:
    return plugin._function


def set_function_of_jinja_plugin(plugin: Any, function: Callable[..., Any]) -> None:
    plugin._function = function


def add_to_template_environments(name: str, function: Callable[..., Any]) -> None:
    """Compiled templates can then call `environment.name`."""
    setattr(jinja2.Environment, name, staticmethod(function))


def is_internal_argument(name: str) -> bool:
    """Whether Ansible itself added this argument to a module's."""
    return name.startswith("_ansible_")


def set_fork_socket_folder(folder: str) -> None:
    vars(multiprocessing.current_process())["_config"]["tempdir"] = folder
