# Everything that a target installs or writes goes under target/.

TOOLS := target/venv
LINTERS := target/lint-venv
TABLES := target/bench-tables

.PHONY: test lint bench bench-kernels spark-data

test:
	cargo test --workspace --locked

lint: $(LINTERS)/installed
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(LINTERS)/bin/ruff format --check tools
	$(LINTERS)/bin/ruff check tools
	$(LINTERS)/bin/mypy --config-file tools/pyproject.toml tools

# ONLY="dv20 runs" measures just those tables.
bench: $(TOOLS)/installed $(TABLES)/written
	cargo build --workspace --release --locked
	$(TOOLS)/bin/python tools/bench.py target/release $(TABLES) $(ONLY)

# ONLY=unpack measures just the benchmarks whose names match.
bench-kernels:
	cargo bench --workspace --bench kernels --locked -- $(ONLY)

spark-data: $(TOOLS)/installed
	$(TOOLS)/bin/python tools/spark_data.py

$(TABLES)/written: tools/bench_tables.py | $(TOOLS)/installed
	rm -rf $(TABLES)
	$(TOOLS)/bin/python tools/bench_tables.py $(TABLES)
	touch $@

$(TOOLS)/installed: tools/requirements.txt
$(LINTERS)/installed: tools/lint-requirements.txt
$(TOOLS)/installed $(LINTERS)/installed:
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@
