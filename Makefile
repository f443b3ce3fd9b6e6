# Tools are installed into .tools and nowhere else. TESTS narrows a test target: `make test TESTS=drift`.

INSTALL = python3 scripts/install_tools.py
LINT_TOOLS = lint actionlint
UNIT_TOOLS = ansible-2.19 collections windows-clients
TEST_TOOLS = $(UNIT_TOOLS) ansible-2.17 ansible-2.22 terraform opentofu terragrunt providers ansible-too-old mirror runner for-image

# Cargo picks the features of dependencies by the packages and targets that it is asked for. Every
# command here asks for the whole workspace with its tests, so the dependencies are compiled once.
CARGO_TEST = cargo test --locked --workspace

# Many tests wait on a timeout, so more of them run at once than there are cores.
THREADS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 2)
ACCEPT = $(CARGO_TEST) --test it -- --test-threads=$(THREADS)

# A costly test is marked `#[ignore = "slow"]`, and `make test-slow` runs it. Two other kinds are ignored:
# a `rewrite_` test has a target of its own, and a `stand_in_` is a process that another test starts.
NO_TESTS = --skip=::rewrite_ --skip=::stand_in_
ONLY_SLOW = --ignored $(NO_TESTS)
SLOW_TOO = --include-ignored $(NO_TESTS)

HOST_TOOLS = python-3.7 python-3.8 python-3.9 powershell

# Runs the tests $(1) with Ansible in each of the other places.
IN_EACH_PLACE = for place in own container workers; do \
	TEST_PLACE=$$place $(ACCEPT) $(SLOW_TOO) $(1) || exit; done
CORE_TESTS = concurrency::an_apply_that coverage::a_failure coverage::what_depends drift::on_terraform \
	drift::refresh_only edits::a_saved edits::each failures::a_check_that fast::a_real_task \
	fast::a_replay_runs fast::ctrl_c identity::a_bastion_with identity::a_changed identity::an_agent \
	needless_checks::a_new_watch secrets::each_spelling secrets::ephemeral unmanaged::track_names \
	reading::a_query reading::a_vault reading::all_facts what_runs::become what_runs::inline what_runs::roles

.PHONY: build tools demo demo-docker test test-slow test-unit test-local test-matrix test-newest-ansible test-generated lint bench docs locks contract streams release-fixtures dist

build:
	cargo build --locked --workspace --all-targets

# All that `make lint test test-slow` installs.
tools:
	$(INSTALL) $(LINT_TOOLS) $(TEST_TOOLS) $(HOST_TOOLS)

demo: build
	$(INSTALL) terraform
	scripts/demo.sh local

demo-docker: build
	$(INSTALL) terraform providers
	scripts/base_image.sh
	scripts/demo.sh docker-lab

test: build test-unit
	$(INSTALL) $(TEST_TOOLS)
	$(ACCEPT) $(if $(TESTS),$(SLOW_TOO) $(TESTS))

test-slow: build
	$(INSTALL) $(TEST_TOOLS) $(HOST_TOOLS)
	$(CARGO_TEST) --test report -- --ignored
	$(ACCEPT) $(ONLY_SLOW) $(TESTS)

# The tests that need neither Terraform nor Docker. TESTS names Rust tests, so it leaves out pytest.
test-unit:
	$(CARGO_TEST) --exclude acceptance-tests -- $(TESTS)
ifeq ($(TESTS),)
	$(INSTALL) $(UNIT_TOOLS)
	.tools/ansible-2.19/bin/python -m pytest -n auto --dist loadfile
	.tools/ansible-2.19/bin/python -m pytest github-action/tests .ci/test_workflows.py
endif

# The acceptance tests on local hosts, for a machine with no Docker engine or no `/proc`, such as a Mac.
# `CI` would fail each test that needs Docker. The one test that is left out reads `/proc/uptime`.
test-local: build
	$(INSTALL) $(filter-out for-image,$(TEST_TOOLS))
	env -u CI $(ACCEPT) --skip=fast::what_is_not_known_to_be_safe $(TESTS)

# The tests that depend on the release of Ansible or of the CLI, on the oldest and newest of each. The
# fast checks lean on Ansible's private parts, so their tests run on every release. Then the core tests
# run with Ansible in each other place.
FAST_CHECK_TESTS = agreement:: fast:: generated:: needless_checks:: runners::
MIDDLE_ANSIBLES = ansible-2.18 ansible-2.19 ansible-2.20 ansible-2.21
test-matrix: TESTS = $(FAST_CHECK_TESTS) adoption:: check_mode:: checkouts:: coverage:: dependent_hosts:: drift:: edits:: errors:: failures::a_timeout identity:: inputs:: readable:: repairs:: secrets:: values:: what_runs:: host_kinds::the_oldest
test-matrix: build
	$(INSTALL) $(TEST_TOOLS) $(MIDDLE_ANSIBLES) $(HOST_TOOLS) terraform-1.5
	for release in ansible-2.17 $(MIDDLE_ANSIBLES) ansible-2.22; do \
	  .tools/$$release/bin/python -m pytest -n auto --dist loadfile || exit; \
	done
	for release in $(MIDDLE_ANSIBLES); do \
	  TEST_ANSIBLE=$$release $(ACCEPT) $(SLOW_TOO) $(FAST_CHECK_TESTS) host_kinds::the_oldest || exit; \
	done
	TEST_CLI=terraform-1.5 TEST_ANSIBLE=ansible-2.17 $(ACCEPT) $(SLOW_TOO) $(TESTS)
	TEST_CLI=opentofu TEST_ANSIBLE=ansible-2.22 $(ACCEPT) $(SLOW_TOO) $(TESTS)
	$(call IN_EACH_PLACE,$(CORE_TESTS))

# Tries the newest ansible-core, even if it is a pre-release. The provider gives an untested release no
# fast check, so these acceptance tests are ones that expect none. The Python tests treat any release
# as tested, so they show whether the fast check could be turned on.
test-newest-ansible: TESTS = adoption:: check_mode:: checkouts:: coverage:: dependent_hosts:: drift:: edits:: errors:: handlers:: reading:: values:: will_run::
test-newest-ansible: build
	$(INSTALL) $(TEST_TOOLS) ansible-newest
	.tools/ansible-newest/bin/python -m pytest -n auto --dist loadfile
	TEST_ANSIBLE=ansible-newest $(ACCEPT) $(TESTS)

# Generated playbooks against a real run of plain Ansible. `make test` tries only the first few.
test-generated: SEEDS ?= 0..300
test-generated: build
	$(INSTALL) terraform ansible-2.19
	SEEDS=$(SEEDS) $(CARGO_TEST) --test it -- --include-ignored --nocapture generated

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
	$(INSTALL) terraform ansible-2.19 mitogen runner $(if $(findstring :volant,$(BENCH)),volant)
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
	$(CARGO_TEST) --test it -- --ignored rewrite_streams

# Adds the state and the schema of a release to the fixtures, under the name of its commit:
# `make release-fixtures PROVIDER=BINARY COMMIT=abc1234`.
release-fixtures: build
	test -x "$(PROVIDER)" && test -n "$(COMMIT)"
	$(INSTALL) terraform ansible-2.19
	PROVIDER="$(abspath $(PROVIDER))" COMMIT="$(COMMIT)" $(ACCEPT) --ignored rewrite_release_fixtures

dist:
	built=$$(scripts/build_release.sh) && python3 scripts/package.py dist "$$built"
