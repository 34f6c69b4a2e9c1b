# Everything that a target installs or writes goes under target/ and spark/target/.

TOOLS := target/venv
LINTERS := target/lint-venv
TABLES := target/bench-tables
PREFIX ?= /usr/local
PROFILE ?= release
SPARKS ?= 3.5 4.0 4.1 4.2
EVERY_SPARK := weir.spark.DeletionVectorSuite,weir.spark.CommandSuite,weir.spark.SkewSuite
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
MAVEN := MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn --batch-mode --no-transfer-progress --file spark/pom.xml

.PHONY: test test-rust test-c test-spark test-spark-main test-spark-others lint headers \
	build-debug build-release install spark bench bench-scan bench-writes bench-history bench-skew \
	bench-upkeep bench-spark bench-commands bench-kernels spark-data

test: test-rust test-c test-spark

test-rust:
	cargo test --workspace --locked

# Against an installed copy, as a host would build.
test-c:
	$(MAKE) install PROFILE=debug PREFIX=$(CURDIR)/target/c/prefix
	cmake -S tests/c -B target/c/build -DCMAKE_PREFIX_PATH=$(CURDIR)/target/c/prefix
	cmake --build target/c/build
	ctest --test-dir target/c/build --output-on-failure

# Two lanes, one for each core. The first build fetches Maven's plugins for both.
test-spark: native-debug
	$(MAVEN) -Pspark-4.1 package -DskipTests
	$(MAKE) --jobs=2 --output-sync=target test-spark-main test-spark-others

test-spark-main:
	$(MAVEN) -Pspark-4.1 scalatest:test
	for spark in 4.0 4.2; do $(MAVEN) -Pspark-$$spark package -Dsuites=$(EVERY_SPARK) || exit; done

test-spark-others: $(TOOLS)/installed
	$(MAVEN) -Pspark-3.5 package -Dsuites=$(EVERY_SPARK)
	$(MAVEN) -Pspark-3.4 dependency:build-classpath -Dmdep.outputFile=target/3.4/class-path
	$(TOOLS)/bin/python -m unittest discover --start-directory tests/spark --verbose

lint: $(LINTERS)/installed
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(LINTERS)/bin/ruff format --check --config tools/pyproject.toml .
	$(LINTERS)/bin/ruff check --config tools/pyproject.toml .
	$(LINTERS)/bin/mypy --config-file tools/pyproject.toml tools
	$(LINTERS)/bin/clang-format --dry-run --Werror $$(git ls-files '*.c' '*.cpp' 'tests/*.h')
	$(MAVEN) spotless:check
	$(MAKE) target/jni/weir_spark_Native.h
	diff target/jni/weir_spark_Native.h include/weir_jni.h

headers: target/jni/weir_spark_Native.h
	cp $< include/weir_jni.h
	WEIR_WRITE_HEADERS=1 cargo test --workspace --lib the_header_is_up_to_date

target/jni/weir_spark_Native.h: spark/src/main/java/weir/spark/Native.java
	javac -d $(@D) -h $(@D) $<

# Always the whole workspace, and in debug its tests too, so that every target shares one build of the dependencies.
build-debug:
	cargo build --workspace --all-targets --locked

build-release:
	cargo build --workspace --locked --release

native-%: build-%
	mkdir -p target/native/$*/$$(uname -s)-$$(uname -m)
	strip -o target/native/$*/$$(uname -s)-$$(uname -m)/libweir_jni.so target/$*/libweir_jni.so

install: build-$(PROFILE)
	install -D -t "$(PREFIX)/bin" target/$(PROFILE)/weir
	install -D -t "$(PREFIX)/lib" target/$(PROFILE)/libweir.so
	install -m 644 -t "$(PREFIX)/lib" target/$(PROFILE)/libweir.a
	install -D -m 644 -t "$(PREFIX)/include" include/weir.h include/weir_arrow.h
	install -D -m 644 -t "$(PREFIX)/lib/cmake/Weir" ffi/package/WeirConfig.cmake
	install -d "$(PREFIX)/lib/pkgconfig"
	sed 's/@VERSION@/$(VERSION)/' ffi/package/weir.pc > "$(PREFIX)/lib/pkgconfig/weir.pc"

# SPARKS=4.1 builds just that jar.
spark: native-release
	for spark in $(SPARKS); do \
		$(MAVEN) -Pspark-$$spark package -DskipTests -Dmaven.test.skip \
			-Dnative.folder=$(CURDIR)/target/native/release -Djar.folder=$(CURDIR)/spark/target || exit; \
	done

bench: bench-scan bench-writes bench-history bench-upkeep bench-skew bench-spark bench-commands

# ONLY="dv20 runs" measures just those tables.
bench-scan: build-release $(TOOLS)/installed $(TABLES)/written
	$(TOOLS)/bin/python tools/bench.py target/release $(TABLES) $(ONLY)

# ONLY="update delete" measures just that work.
bench-writes: build-release $(TOOLS)/installed $(TABLES)/written
	$(TOOLS)/bin/python tools/bench_writes.py target/release/weir $(TABLES) $(ONLY)

# ONLY=scd2 or ONLY=changes measures just that.
bench-history: build-release $(TOOLS)/installed $(TABLES)/written
	$(TOOLS)/bin/python tools/bench_history.py target/release/weir $(TABLES) $(ONLY)

bench-upkeep: build-release $(TOOLS)/installed
	$(TOOLS)/bin/python tools/bench_upkeep.py target/release/weir

bench-skew: build-release $(TOOLS)/installed
	$(TOOLS)/bin/python tools/bench_skew.py target/release/weir

# ONLY="scd2 join" measures just that work.
bench-commands: $(TOOLS)/installed $(TABLES)/written
	$(MAKE) spark SPARKS=4.1
	$(TOOLS)/bin/python tools/bench_commands.py spark/target/weir-spark-4.1_2.13-$(VERSION).jar $(TABLES) $(ONLY)

bench-spark: $(TOOLS)/installed $(TABLES)/written
	$(MAKE) spark SPARKS=4.1
	$(MAVEN) dependency:copy -Dartifact=org.apache.datafusion:comet-spark-spark4.1_2.13:1.2.0 \
		-DoutputDirectory=$(CURDIR)/target/comet -Dmdep.stripVersion
	$(TOOLS)/bin/python tools/bench_spark.py \
		spark/target/weir-spark-4.1_2.13-$(VERSION).jar target/comet/comet-spark-spark4.1_2.13.jar $(TABLES)

# ONLY=unpack measures just the benchmarks whose names match.
bench-kernels:
	cargo bench --workspace --bench kernels --locked -- $(ONLY)

# ONLY="expressions dml" records just those parts.
spark-data: $(TOOLS)/installed
	$(TOOLS)/bin/python tools/spark_data.py $(ONLY)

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
