"""The methods of Ansible's and of Jinja's that features hook into.

Each declaration has the types of what a hook gets, the type of the result, and the names of those
parameters in Ansible's source. Start-up verifies the names.
"""

from __future__ import annotations

from typing import Any

from terraform_ansible.seam.checks import ANSIBLE_RELEASE
from terraform_ansible.seam.order import RECORDING_FIRST
from terraform_ansible.seam.views import (
    Action,
    CommandResult,
    Connection,
    DataLoader,
    Handler,
    Host,
    Inventory,
    JinjaPlugin,
    ModuleUtilLocator,
    Play,
    PlayIterator,
    PluginLoader,
    QueueManager,
    Strategy,
    Task,
    TaskExecutor,
    Templar,
    VariableManager,
    Variables,
    VariablesOfHost,
)
from terraform_ansible.seam.wrapping import Method

_ACTION = "ansible.plugins.action"
CREATE_ACTION = Method[[Action], None](_ACTION, "ActionBase.__init__(self)")
RUN_ACTION = Method[[Action], Any](_ACTION, "ActionBase.run(self)")
ADD_INTERNAL_ARGUMENTS = Method[[Action, str, dict[str, Any], Variables], None](
    _ACTION, "ActionBase._update_module_args(self, module_name, module_args, task_vars)"
)
EXECUTE_COMMAND = Method[[Action, str, Any], CommandResult](
    _ACTION, "ActionBase._low_level_execute_command(self, cmd, in_data)"
)
EXECUTE_MODULE = Method[[Action, bool], Any](
    _ACTION, "ActionBase._execute_module(self, wrap_async)"
)
BUILD_PAYLOAD = Method[[], Any](_ACTION, "modify_module()")
NEEDS_TEMPORARY_FOLDER = Method[[Action], bool](_ACTION, "ActionBase._early_needs_tmp_path(self)")
MAKE_TEMPORARY_FOLDER = Method[[Action], str](_ACTION, "ActionBase._make_tmp_path(self)")
REMOVE_TEMPORARY_FOLDER = Method[[], None](_ACTION, "ActionBase._remove_tmp_path()")
TRANSFER_FILE = Method[[], str](_ACTION, "ActionBase._transfer_file()")
FIND_MODULE_UTIL = Method[[ModuleUtilLocator], None](
    "ansible.executor.module_common", "LegacyModuleUtilLocator.__init__(self)"
)
SET_CONNECTION_OPTIONS = Method[[Connection, Variables | None, Variables | None], None](
    "ansible.plugins.connection", "ConnectionBase.set_options(self, task_keys, var_options)"
)

_CALLBACK = "ansible.plugins.callback"
FORMAT_DIFF = Method[[], str](_CALLBACK, "CallbackBase._get_diff()")
FORMAT_ITEM_LABEL = Method[[], Any](_CALLBACK, "CallbackBase._get_item_label()")
FORMAT_RESULT = Method[[Any], Any](_CALLBACK, "CallbackBase._dump_results(result)")
PRINT_EXCEPTION = Method[[Any], None](_CALLBACK, "CallbackBase._handle_exception(result)")
PRINT = Method[[Any], Any]("ansible.utils.display", "Display.display(msg)")
PRINT_VERBOSE = Method[[Any], Any]("ansible.utils.display", "Display.vvv(msg)")

_LOADER = "ansible.plugins.loader"
LOAD_FILTER = Method[[str], JinjaPlugin | None](_LOADER, "filter_loader.get(name)")
LOAD_TEST = Method[[str], JinjaPlugin | None](_LOADER, "test_loader.get(name)")
LOAD_LOOKUP = Method[[str], Any](_LOADER, "lookup_loader.get(name)")
LOAD_PLUGIN_FILE = Method[[PluginLoader, str], Any](
    _LOADER, "PluginLoader._load_module_source(self, path)"
)

_STRATEGY = "ansible.plugins.strategy"
RUN_META = Method[[Strategy, Task, PlayIterator, Host], list[Any]](
    _STRATEGY, "StrategyBase._execute_meta(self, task, iterator, target_host)"
)
QUEUE_TASK = Method[[Strategy, Host, Task, Variables], None](
    _STRATEGY, "StrategyBase._queue_task(self, host, task, task_vars)"
)
PROCESS_RESULTS = Method[[Strategy, PlayIterator], list[Any]](
    _STRATEGY, "StrategyBase._process_pending_results(self, iterator)"
)
GET_HOSTS_LEFT = Method[[Strategy, PlayIterator], list[Host]](
    _STRATEGY, "StrategyBase.get_hosts_left(self, iterator)"
)
RUN_TASK = Method[[TaskExecutor], Any]("ansible.executor.task_executor", "TaskExecutor.run(self)")
RUN_BATCH = Method[[QueueManager, Play], int](
    "ansible.executor.task_queue_manager", "TaskQueueManager.run(self, play)"
)
SEND_CALLBACK = Method[[str], None](
    "ansible.executor.task_queue_manager", "TaskQueueManager.send_callback(method_name)"
)
MAKE_BATCHES = Method[[], list[list[Host]]](
    "ansible.executor.playbook_executor", "PlaybookExecutor._get_serialized_batches()"
)
COUNT_RESULT = Method[[str, str], None](
    "ansible.executor.stats", "AggregateStats.increment(what, host)"
)

ACCEPT_KEYWORD = Method[[Any, str], Any](
    "ansible.playbook.base", "FieldAttributeBase.get_validated_value(self, name)"
)
GET_PLACE = Method[[], str]("ansible.playbook.base", "Base.get_path()")
FINISH_TASK = Method[[Task], Any]("ansible.playbook.task", "Task.post_validate(self)")
IS_SELECTED_BY_TAGS = Method[[Any], bool](
    "ansible.playbook.taggable", "Taggable.evaluate_tags(self)"
)
NOTIFY_HANDLER = Method[[Handler, Host], bool](
    "ansible.playbook.handler", "Handler.notify_host(self, host)"
)
DECRYPT = Method[[], Any]("ansible.parsing.vault", "VaultLib.decrypt_and_get_vault_id()")
GET_HOSTS = Method[[Inventory, Any, bool], list[Host]](
    "ansible.inventory.manager", "InventoryManager.get_hosts(self, pattern, ignore_limits)"
)

_VARIABLES = "ansible.vars.manager"
SET_FACTS = Method[[VariableManager], None](_VARIABLES, "VariableManager.set_host_facts(self)")
CLEAR_FACTS = Method[[VariableManager], None](_VARIABLES, "VariableManager.clear_facts(self)")
NAMESPACE_FACTS = Method[[dict[str, Any]], dict[str, Any]](_VARIABLES, "namespace_facts(facts)")
CLEAN_FACTS = Method[[dict[str, Any]], dict[str, Any]](_VARIABLES, "clean_facts(facts)")
READ_INVENTORY_VARIABLES = Method[[DataLoader, Any], Any](
    _VARIABLES, "get_vars_from_inventory_sources(loader, entities)"
)

_HOSTVARS = "ansible.vars.hostvars"
READ_HOST = Method[[str], Any](_HOSTVARS, "HostVars.__getitem__(key|host_name)")
LIST_HOSTS = Method[[], Any](_HOSTVARS, "HostVars.__iter__()")
READ_HOST_VARIABLE = Method[[VariablesOfHost, str], Any](
    _HOSTVARS, "HostVarsVars.__getitem__(self, key|var)"
)
TEST_HOST_VARIABLE = Method[[VariablesOfHost, str], bool](
    _HOSTVARS, "HostVarsVars.__contains__(self, item|var)"
)
LIST_HOST_VARIABLES = Method[[VariablesOfHost], Any](_HOSTVARS, "HostVarsVars.__iter__(self)")

RESOLVE_VARIABLE = Method[[Any, str], Any](
    "jinja2.runtime", "Context.resolve_or_missing(self, key)"
)
CALL_FUNCTION = Method[[Any], Any]("jinja2.runtime", "Context.call(_Context__obj)")
COMPILE_NODE = Method[[Any, Any], Any]("jinja2.compiler", "CodeGenerator.visit(self, node)")
COMPILE_COMPARISON = Method[[Any], None]("jinja2.compiler", "CodeGenerator.visit_Compare(node)")
COMPILE_SUBSCRIPT = Method[[Any], None]("jinja2.compiler", "CodeGenerator.visit_Getitem(node)")

if ANSIBLE_RELEASE >= (2, 19):
    _ENGINE, _TEMPLAR = "ansible._internal._templating._engine", "TemplateEngine"
    _ENVIRONMENT = "ansible._internal._templating._jinja_bits"
    _JINJA_PLUGINS = "ansible._internal._templating._jinja_plugins"
else:
    _ENGINE, _TEMPLAR = "ansible.template", "Templar"
    _ENVIRONMENT = _JINJA_PLUGINS = "ansible.template"
EVALUATE_TEMPLATE = Method[[Templar, Any], Any](_ENGINE, f"{_TEMPLAR}.template(self, variable)")
GET_ITEM = Method[[Any, Any], Any](
    _ENVIRONMENT, "AnsibleEnvironment.getitem(obj, argument)", RECORDING_FIRST
)
GET_ATTRIBUTE = Method[[Any, Any], Any](
    _ENVIRONMENT, "AnsibleEnvironment.getattr(obj, attribute)", RECORDING_FIRST
)
FIND_JINJA_PLUGIN = Method[[str], Any](_JINJA_PLUGINS, "JinjaPluginIntercept.__getitem__(key)")

# From 2.19, templates take their variables only from a plain dictionary. This method gets each.
TAKE_VARIABLES = (
    Method[[Any], Any](_ENVIRONMENT, "_flatten_and_lazify_vars(mapping)")
    if ANSIBLE_RELEASE >= (2, 19)
    else None
)
