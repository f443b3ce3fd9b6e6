"""The names of Ansible's that are neither members of a view nor wrapped methods."""

from __future__ import annotations

from terraform_ansible.seam.checks import ANSIBLE_RELEASE, InstanceAttribute, Name, WordInSource

_ACTION = "ansible.plugins.action"
_LOADER = "ansible.plugins.loader"
_TASK = "ansible._internal._task"
_TASK_RESULT = "ansible.executor.task_result"

# A task has the argument that has no name under this key.
FREE_FORM_KEY = WordInSource("ansible.parsing.mod_args", "_raw_params").path

# The argument that asks a module for a diff.
DIFF_ARGUMENT = WordInSource(_ACTION, "_ansible_diff").path

# Ansible adds arguments with this prefix to a module's. A change would only make replays rarer.
INTERNAL_ARGUMENT_PREFIX = "_ansible_"

# `copy` gives its modules the name of the file under this key, in case that `dest` is a folder.
NAME_IN_FOLDER_ARGUMENT = WordInSource("ansible.plugins.action.copy", "_original_basename").path

# The function that the program around each module's code defines and calls.
MODULE_WRAPPER_FUNCTION = WordInSource("ansible.executor.module_common", "_ansiballz_main").path

# The argument of `synchronize` for the `ssh` of `rsync`. It belongs to a collection, so it is not
# checked at start-up. A module that lacks it refuses to run.
RSYNC_SSH_ARGUMENT = "_ssh_args"

# The environment variables that configure Ansible start with these. If one changed, replays would
# only be rarer, and the same goes for the name of the module in which Python has `Mapping.get`.
SETTING_PREFIXES = ("ANSIBLE_", "_ANSIBLE_")
MODULE_OF_MAPPING = "_collections_abc"

# The setting with the text of `ansible_managed`. A release that lacks it puts no time in that text.
MANAGED_TEXT_SETTING = "DEFAULT_MANAGED_STR"

# Many forks import these modules. One that a release lacks only makes a check slower.
IMPORTED_BY_FORKS = (
    "ansible.module_utils._internal._json._profiles._module_legacy_c2m",
    "ansible.module_utils._internal._json._profiles._module_legacy_m2c",
    "ansible.plugins.action.copy",
    "ansible.plugins.filter.core",
    "ansible.plugins.test.core",
)

# Features import these names straight from Ansible or Jinja.
Name("ansible.constants", "CACHE_PLUGIN")
Name("ansible.constants", "CACHE_PLUGIN_CONNECTION")
Name("ansible.constants", "DEFAULT_LOCAL_TMP")
Name("ansible.constants", "LOCALHOST")
Name("ansible.context", "CLIARGS")
Name("ansible.context", "CLIArgs")
Name("ansible.inventory.helpers", "get_group_vars")
Name("ansible.parsing.vault", "is_encrypted")
Name("ansible.playbook.block", "Block")
Name("ansible.playbook.handler", "Handler")
Name("ansible.playbook.play", "Play")
Name("ansible.playbook.role.include", "RoleInclude")
Name("ansible.playbook.role.include", "RoleInclude.get_role_path")
Name("ansible.playbook.task_include", "TaskInclude")
Name("ansible.plugins.action.normal", "ActionModule")
Name("ansible.template", "Templar")
Name("ansible.utils.collection_loader", "AnsibleCollectionConfig")
Name("ansible.utils.vars", "combine_vars")
Name("jinja2.utils", "missing")
Name(_LOADER, "action_loader.add_directory")
Name(_LOADER, "callback_loader.add_directory")
Name(_LOADER, "connection_loader.print_paths")
Name(_LOADER, "module_loader.add_directory")
Name(_LOADER, "module_loader.find_plugin")
Name(_LOADER, "module_utils_loader._get_paths")
Name(_LOADER, "vars_loader")

# No view has these members, since only some objects of a kind have them or only their name is used.
Name(_ACTION, "ActionBase._configure_module")
Name("ansible.plugins.connection", "NetworkConnectionBase._remote_is_local")
InstanceAttribute("ansible.playbook.task_include", "TaskInclude.statically_loaded")
WordInSource("ansible.cli.playbook", "playbook_paths")
WordInSource("ansible.plugins.action.copy", "_copy_file")
WordInSource("ansible.plugins.connection.ssh", "_bare_run")
WordInSource("ansible.plugins.shell.powershell", "_IS_WINDOWS")
WordInSource(_LOADER, "_original_path")

# `_config` is Python's own, but it is only needed because of how Ansible's forks talk.
InstanceAttribute("multiprocessing.process", "BaseProcess._config")

_MODULE_START: tuple[Name, ...]
_PAYLOAD_WORDS: tuple[str, ...]
if ANSIBLE_RELEASE >= (2, 19):
    Name("ansible._internal._templating._lazy_containers", "_LazyValue")
    Name("ansible._internal._templating._engine", "TemplateEngine.available_variables")
    _RESULT, _PARTS = "CallbackTaskResult", ("host", "task", "result")
    _MODULE_START = (
        WordInSource("ansible.module_utils._internal._ansiballz._loader", "run_module"),
    )
    _PAYLOAD_WORDS = ("module_fqn", "params", "zip_data", "rlimit_nofile", "b_module_data")
else:
    InstanceAttribute("ansible.vars.fact_cache", "FactCache._plugin")
    _RESULT, _PARTS = "TaskResult", ("_host", "_task", "_result")
    _MODULE_START = (
        Name("ansible.module_utils.basic", "_ANSIBLE_ARGS"),
        WordInSource("ansible.module_utils.common.respawn", "_module_fqn"),
        WordInSource("ansible.module_utils.common.respawn", "_modlib_path"),
    )
    _PAYLOAD_WORDS = ("mod_name", "ANSIBALLZ_PARAMS", "ZIPDATA")

for _member in (*_PARTS, "is_changed", "is_failed", "is_skipped", "is_unreachable"):
    InstanceAttribute(_TASK_RESULT, f"{_RESULT}.{_member}")

# `templating` renders with these. From 2.19 a template is marked, and before that plain text is.
if ANSIBLE_RELEASE >= (2, 19):
    MARK_TEXT = Name("ansible.template", "trust_as_template")
    TEMPLATE_VARIABLES = Name(
        "ansible._internal._templating._template_vars", "generate_ansible_template_vars"
    )
else:
    MARK_TEXT = Name("ansible.utils.unsafe_proxy", "wrap_var")
    TEMPLATE_VARIABLES = Name("ansible.template", "generate_ansible_template_vars")
    TEXT_ENVIRONMENT = Name("ansible.template", "AnsibleEnvironment")
    Name("ansible.template", "Templar.do_template")

# The search for a patch uses these members of views, and this key of the result of `include_vars`.
USED_BY_PATCHES = (
    "depth",
    "priority",
    "find_vars_files",
    WordInSource("ansible.plugins.action.include_vars", "ansible_included_var_files"),
)

# From 2.22, Ansible masks secrets in a result before any callback gets it, even in its keys.
MASKS_KEYS = ANSIBLE_RELEASE >= (2, 22)
if MASKS_KEYS:
    InstanceAttribute(_TASK_RESULT, "CallbackTaskResult._CallbackTaskResult__utr")
    Name(_TASK, "UnifiedTaskResult.as_result_dict")

# From 2.21, a strategy has a result's values in an object of their own.
HAS_UNIFIED_RESULTS = ANSIBLE_RELEASE >= (2, 21)
if HAS_UNIFIED_RESULTS:
    InstanceAttribute(_TASK, "HostTaskResult.utr")
    for _state in ("failed", "skipped", "unreachable"):
        Name(_TASK, f"UnifiedTaskResult.{_state}")

# `resident/payload.py` finds a module's name, arguments and code under the payload's words. The
# code in `host` then runs the module with the controller's `module_utils`, so the names that it
# uses on a host can be checked here.
USED_BY_RUNNERS = (
    *(WordInSource("ansible.executor.module_common", word) for word in _PAYLOAD_WORDS),
    *_MODULE_START,
    Name("ansible.module_utils.common.warnings", "_global_warnings"),
    Name("ansible.module_utils.common.warnings", "_global_deprecations"),
    WordInSource("ansible.plugins.action.copy", "join_path"),
    WordInSource(_ACTION, "_ansible_tmpdir"),
    WordInSource(_ACTION, "_ansible_check_mode"),
)
