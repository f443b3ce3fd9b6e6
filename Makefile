# Tools are installed into .tools and nowhere else. TESTS narrows a test target: `make test TESTS=drift`.

INSTALL = python3 scripts/install_tools.py
TEST_TOOLS = terraform opentofu providers collections ansible-2.17 ansible-2.19 ansible-too-old

# Many tests wait on a timeout, so more of them run at once than there are cores.
THREADS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 2)
ACCEPT = cargo test --locked --package acceptance-tests -- --test-threads=$(THREADS) $(TESTS)

.PHONY: build demo demo-docker test test-matrix lint bench docs streams release-fixtures dist

build:
	cargo build --locked

demo: build
	$(INSTALL) terraform ansible-2.19
	scripts/demo.sh local

demo-docker: build
	$(INSTALL) terraform ansible-2.19 providers
	scripts/base_image.sh
	scripts/demo.sh docker-lab

test: build
	$(INSTALL) $(TEST_TOOLS)
	cargo test --locked --workspace -- --test-threads=$(THREADS) $(TESTS)

# The tests that depend on the release of Ansible or of the CLI, on the oldest and newest of each.
test-matrix: TESTS = adoption:: check_mode:: drift:: edits:: errors:: failures::a_timeout fast:: identity:: secrets:: values::
test-matrix: build
	$(INSTALL) $(TEST_TOOLS) terraform-1.5 ansible-2.22
	TEST_CLI=terraform-1.5 TEST_ANSIBLE=ansible-2.17 $(ACCEPT)
	TEST_CLI=opentofu TEST_ANSIBLE=ansible-2.22 $(ACCEPT)

lint:
	$(INSTALL) lint actionlint
	cargo fmt --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	.tools/lint/bin/ruff check
	.tools/lint/bin/ruff format --check
	.tools/lint/bin/mypy
	.tools/actionlint/bin/actionlint .github/workflows/*.yml examples/scheduled-drift/drift.yml

# Measures the binary that ships. BENCH picks parts: `make bench BENCH=base-server:3:1`.
bench: build
	$(INSTALL) terraform ansible-2.19 mitogen
	built=$$(scripts/build_release.sh) && PROVIDER=$${built#*=} target/debug/bench $(BENCH)

# Rewrites the reference pages from the schema.
docs:
	UPDATE_DOCS=1 cargo test --locked --package terraform-provider-ansible --test docs

# Records again the event streams that the tests of `model` read.
streams: build
	$(INSTALL) terraform ansible-2.17 ansible-2.19 ansible-2.22
	cargo test --locked --package acceptance-tests -- --ignored streams

# Adds the state and the schema of a release to the fixtures: `make release-fixtures PROVIDER=BINARY`.
release-fixtures: build
	test -x "$(PROVIDER)"
	$(INSTALL) terraform ansible-2.19
	PROVIDER="$(abspath $(PROVIDER))" cargo test --locked --workspace --test it -- --ignored write_release_fixtures

dist:
	built=$$(scripts/build_release.sh) && python3 scripts/package.py dist "$$built"
