# Tools are installed into .tools and nowhere else. TESTS narrows a test target: `make test TESTS=drift`.

INSTALL = python3 scripts/install_tools.py
LINT_TOOLS = lint actionlint
UNIT_TOOLS = ansible-2.19
TEST_TOOLS = $(UNIT_TOOLS) ansible-2.17 ansible-2.22 terraform opentofu providers collections ansible-too-old mirror runner for-image

# Cargo picks the features of dependencies by the packages and targets that it is asked for. Every
# command here asks for the whole workspace with its tests, so the dependencies are compiled once.
CARGO_TEST = cargo test --locked --workspace

# Many tests wait on a timeout, so more of them run at once than there are cores.
THREADS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 2)
ACCEPT = $(CARGO_TEST) --test it -- --test-threads=$(THREADS) $(TESTS)

# These cost the most CPU. `make test` leaves them to `make test-slow`, unless TESTS is given.
SLOW_TESTS = adoption::import adoption::moved_from_null agreement::both_paths agreement::the_flat \
	check_mode::always_changed check_mode::blank_host check_mode::check_writes check_mode::diff_shapes \
	check_mode::flow check_mode::skip_kinds check_mode::stale_apt_cache \
	checkouts::a_playbook_that checkouts::inline concurrency::thirty dependent_hosts::a_host_that_needs \
	docker::a_stopped docker::docker_host docker::several_networks docker::the_docker_connection \
	drift::for_each drift::on_opentofu examples::docker_lab examples::ssh \
	failures::a_check_that failures::a_removed_host failures::a_timeout failures::ansible_is_killed \
	failures::apply_waits failures::frozen failures::no_orphans \
	fast::only_the_changed fast::some_hazards identity::a_bastion_by identity::given_keys own_ansible::a_wheel \
	pipeline::inventory_serves pipeline::report_tells policy:: requirements::roles \
	secrets::a_provider_value shipping::both_clis values::paths_with web_stack:: \
	adoption::moved_from_the execution_environment::an_ordinary execution_environment::one_container \
	reading::a_query_calls reading::all_facts unmanaged::a_reboot unmanaged::under_warn \
	agreement::the_workload check_mode::lost_handler inputs::links needless_checks::a_recording_holds \
	own_ansible::an_ordinary own_ansible::it_is_installed repairs::drift_after runners::each_user runners::nothing_stays \
	what_runs::a_collections what_runs::become what_runs::roles \
	workers::each_reaches workers::no_worker workers::one_is_killed workers::the_hosts

# These need more images and tools, and are left to `make test-matrix`.
HOST_TESTS = host_kinds::
HOST_TOOLS = python-3.7 python-3.8 python-3.9 powershell

# Runs the tests $(1) with Ansible in each of the other places.
IN_EACH_PLACE = for place in own container workers; do \
	TEST_PLACE=$$place $(CARGO_TEST) --test it -- --test-threads=$(THREADS) $(1) || exit; done
CORE_TESTS = concurrency::an_apply_that coverage::a_failure coverage::what_depends drift::on_terraform \
	drift::refresh_only edits::a_saved edits::each failures::a_check_that fast::a_real_task \
	fast::a_replay_runs fast::ctrl_c identity::a_bastion_with identity::a_changed identity::an_agent \
	needless_checks::a_new_watch secrets::each_spelling secrets::ephemeral unmanaged::track_names \
	reading::a_query reading::a_vault reading::all_facts what_runs::become what_runs::inline what_runs::roles

.PHONY: build tools demo demo-docker test test-slow test-unit test-matrix test-generated lint bench docs locks contract streams release-fixtures dist

build:
	cargo build --locked --workspace --all-targets

# All that `make lint test` installs.
tools:
	$(INSTALL) $(LINT_TOOLS) $(TEST_TOOLS)

demo: build
	$(INSTALL) terraform
	scripts/demo.sh local

demo-docker: build
	$(INSTALL) terraform providers
	scripts/base_image.sh
	scripts/demo.sh docker-lab

test: build test-unit
	$(INSTALL) $(TEST_TOOLS)
ifeq ($(TESTS),)
	.tools/ansible-2.17/bin/python -m pytest -n auto --dist loadfile
	$(ACCEPT) $(addprefix --skip=,$(SLOW_TESTS) $(HOST_TESTS))
	$(call IN_EACH_PLACE,drift::refresh_only edits::a_saved reading::a_query_gives)
else
	$(ACCEPT)
endif

test-slow: TESTS = $(SLOW_TESTS)
test-slow: build
	$(INSTALL) $(TEST_TOOLS)
	$(CARGO_TEST) --test report -- --ignored
	$(ACCEPT)

# The tests that need neither Terraform nor Docker. TESTS names Rust tests, so it leaves out pytest.
test-unit:
	$(CARGO_TEST) --exclude acceptance-tests -- $(TESTS)
ifeq ($(TESTS),)
	$(INSTALL) $(UNIT_TOOLS)
	.tools/ansible-2.19/bin/python -m pytest -n auto --dist loadfile
endif

# The tests that depend on the release of Ansible or of the CLI, on the oldest and newest of each. The
# fast checks lean on Ansible's private parts, so their tests run on every release. Then the core tests
# run with Ansible in each other place, and one host of each kind is tried.
FAST_CHECK_TESTS = agreement:: fast:: generated:: needless_checks:: runners::
MIDDLE_ANSIBLES = ansible-2.18 ansible-2.19 ansible-2.20 ansible-2.21
test-matrix: TESTS = $(FAST_CHECK_TESTS) adoption:: check_mode:: checkouts:: coverage:: dependent_hosts:: drift:: edits:: errors:: failures::a_timeout identity:: inputs:: readable:: repairs:: secrets:: values:: what_runs:: host_kinds::the_oldest
test-matrix: build
	$(INSTALL) $(TEST_TOOLS) $(MIDDLE_ANSIBLES) $(HOST_TOOLS) terraform-1.5
	for release in ansible-2.17 $(MIDDLE_ANSIBLES) ansible-2.22; do \
	  .tools/$$release/bin/python -m pytest -n auto --dist loadfile || exit; \
	done
	for release in $(MIDDLE_ANSIBLES); do \
	  TEST_ANSIBLE=$$release $(CARGO_TEST) --test it -- --test-threads=$(THREADS) $(FAST_CHECK_TESTS) host_kinds::the_oldest || exit; \
	done
	TEST_CLI=terraform-1.5 TEST_ANSIBLE=ansible-2.17 $(ACCEPT)
	TEST_CLI=opentofu TEST_ANSIBLE=ansible-2.22 $(ACCEPT)
	$(call IN_EACH_PLACE,$(CORE_TESTS))
	$(CARGO_TEST) --test it -- --test-threads=$(THREADS) $(HOST_TESTS)

# Generated playbooks against a real run of plain Ansible. `make test` tries only the first few.
test-generated: SEEDS ?= 0..300
test-generated: build
	$(INSTALL) terraform ansible-2.19
	SEEDS=$(SEEDS) $(CARGO_TEST) --test it -- --include-ignored --nocapture generated::

lint:
	$(INSTALL) $(LINT_TOOLS)
	cargo fmt --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	.tools/lint/bin/ruff check
	.tools/lint/bin/ruff format --check
	.tools/lint/bin/mypy
	.tools/actionlint/bin/actionlint .github/workflows/*.yml examples/scheduled-drift/drift.yml

# Measures the binary that ships. BENCH picks parts: `make bench BENCH=base-server:3:1`.
bench: build
	$(INSTALL) terraform ansible-2.19 mitogen runner
	built=$$(scripts/build_release.sh) && PROVIDER=$${built#*=} target/debug/bench $(BENCH)

# Rewrites the reference pages from the schema.
docs:
	UPDATE_DOCS=1 $(CARGO_TEST) --test docs

# Renews the lock files that `ansible_version` installs from.
locks:
	$(INSTALL) locker
	.tools/locker/bin/python scripts/write_locks.py

# Rewrites the Rust side of the contract with Python, which the Python tests compare theirs with.
contract:
	UPDATE_CONTRACT=1 cargo test --locked --workspace --lib contract

# Records again the event streams that the tests of `model` read.
streams: build
	$(INSTALL) terraform ansible-2.17 ansible-2.19 ansible-2.22
	$(CARGO_TEST) --test it -- --ignored streams

# Adds the state and the schema of a release to the fixtures: `make release-fixtures PROVIDER=BINARY`.
release-fixtures: build
	test -x "$(PROVIDER)"
	$(INSTALL) terraform ansible-2.19
	PROVIDER="$(abspath $(PROVIDER))" $(CARGO_TEST) --test it -- --ignored write_release_fixtures

dist:
	built=$$(scripts/build_release.sh) && python3 scripts/package.py dist "$$built"
