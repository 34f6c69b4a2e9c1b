# Everything that a target installs or writes goes under target/ and spark/target/.

TOOLS := target/venv
TOOLS_4_2 := target/venv-4.2
SAIL := target/sail-venv
PACKERS := target/dist-venv
LINTERS := target/lint-venv
TABLES := target/bench-tables
PREFIX ?= /usr/local
PROFILE ?= release
ARCHITECTURES ?= x86_64 aarch64
PACKAGES := $(addprefix dist-,$(ARCHITECTURES))
FUZZ_SECONDS ?= 60
SPARKS ?= 3.5 4.0 4.1 4.2
EVERY_SPARK := weir.spark.DeletionVectorSuite,weir.spark.CommandSuite,weir.spark.ErrorSuite,weir.spark.RecoverySuite,weir.spark.SkewSuite
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
# Maven keeps some descriptions without their jars. In ~/.m2, those would make Spark's --packages fail.
MAVEN := MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn --batch-mode --no-transfer-progress --file spark/pom.xml \
	-Dmaven.repo.local=$(CURDIR)/target/maven
INSTALL_WHEEL := $(TOOLS)/bin/pip install --quiet --disable-pip-version-check --force-reinstall --no-deps
# The build for Spark 4.1 fetches Comet.
BOTH_PLUGINS := spark/target/weir-spark-4.1_2.13-$(VERSION).jar \
	target/maven/org/apache/datafusion/comet-spark-spark4.1_2.13/1.2.0/comet-spark-spark4.1_2.13-1.2.0.jar

.PHONY: test timed prepare fetch target/c/build test-rust test-c test-storage test-python test-storage-and-python test-spark test-spark-main test-spark-others test-spark-rare test-dist \
	test-memory fuzz lint headers build-debug build-release install spark dist bench bench-scan \
	bench-store bench-loads bench-text bench-writes bench-merge bench-python bench-history bench-growth bench-skew bench-upkeep bench-spark bench-tpch bench-commands \
	spark-with-comet bench-docs bench-kernels spark-data

test:
	$(MAKE) timed STEPS="prepare test-rust test-c test-storage-and-python test-spark"

# Each of the two keeps only one core busy.
test-storage-and-python: target/c/build
	$(MAKE) --jobs=2 --output-sync=target --assume-old=target/c/build test-storage test-python

# Makes each of STEPS, and prints how long it took.
timed:
	@for step in $(STEPS); do \
		started=$$(date +%s) && $(MAKE) $$step && echo "== $$step took $$(($$(date +%s) - started)) s" || exit; \
	done

# Python's and Maven's packages arrive while Rust compiles.
prepare:
	$(MAKE) fetch & $(MAKE) build-debug && wait $$!

fetch: $(TOOLS)/installed
	for spark in 3.5 4.1 4.2; do $(MAVEN) --quiet -Pspark-$$spark dependency:resolve || exit; done

test-rust:
	cargo test --workspace --locked

test-c: target/c/build
	ctest --test-dir target/c/build --output-on-failure

# Against an installed copy, as a host would build.
target/c/build:
	$(MAKE) install PROFILE=debug PREFIX=$(CURDIR)/target/c/prefix
	cmake -S tests/c -B target/c/build -DCMAKE_PREFIX_PATH=$(CURDIR)/target/c/prefix
	cmake --build target/c/build

test-storage: target/c/build $(TOOLS)/installed
	$(TOOLS)/bin/python -m unittest discover --start-directory tests/storage --verbose

test-python: wheel-debug
	$(TOOLS)/bin/python -m unittest discover --start-directory tests/python --verbose

# Two lanes, one for each core. The first build fetches Maven's plugins for both.
test-spark: native-debug wheel-debug
	$(MAVEN) -Pspark-4.1 package -DskipTests
	$(call jars_wheel,$(TOOLS),spark/target/4.1/weir-spark-*.jar,target/wheels/debug)
	$(INSTALL_WHEEL) target/wheels/debug/weir_delta_spark-*.whl
	$(MAKE) --jobs=2 --output-sync=target test-spark-main test-spark-others

test-spark-main:
	$(MAVEN) -Pspark-4.1 scalatest:test
	$(MAVEN) -Pspark-4.2 package -Dsuites=$(EVERY_SPARK)

test-spark-others: $(TOOLS)/installed
	$(MAVEN) -Pspark-3.5 package -Dsuites=$(EVERY_SPARK)
	$(TOOLS)/bin/python -m unittest discover --start-directory tests/spark --verbose

# What seldom changes: Spark 4.0, Spark 3.4, and s3a.
test-spark-rare: native-debug $(TOOLS)/installed
	$(MAVEN) -Pspark-4.0 package -Dsuites=$(EVERY_SPARK)
	for spark in 3.5 4.1; do $(MAVEN) -Pspark-$$spark package -DskipTests || exit; done
	$(MAVEN) -Pspark-3.4 dependency:build-classpath -Dmdep.outputFile=target/3.4/class-path
	for artifact in org.apache.hadoop:hadoop-aws:3.4.2 software.amazon.awssdk:bundle:2.29.52; do \
		$(MAVEN) dependency:copy -Dartifact=$$artifact -DoutputDirectory=$(CURDIR)/target/s3a || exit; \
	done
	$(TOOLS)/bin/python -m unittest discover --start-directory tests/spark --pattern 'rare_*.py' --verbose

test-dist: test-spark-rare dist
	for spark in $(SPARKS); do \
		$(MAVEN) -Pspark-$$spark dependency:build-classpath -Dmdep.outputFile=target/$$spark/class-path || exit; \
	done
	python3 -m unittest discover --start-directory tests/packages --verbose

test-memory:
	cargo test --workspace --locked --lib \
		--config 'target."cfg(unix)".runner = "valgrind --quiet --error-exitcode=1"' kernels::

# ONLY=parquet runs just that target. The program is built with AddressSanitizer.
fuzz: $(TOOLS)/installed
	$(TOOLS)/bin/python tools/fuzz_seeds.py target/fuzz/inputs
	for target in $(or $(ONLY),vector kernels parquet request expression); do \
		WEIR_FUZZ=$$target CARGO_PROFILE_RELEASE_OPT_LEVEL=1 cargo +nightly fuzz run weir-fuzz \
			--codegen-units 16 --target-dir target/fuzz --features libfuzzer \
			target/fuzz/inputs/$$target -- -max_total_time=$(FUZZ_SECONDS) -max_len=20000 -timeout=10 \
			-artifact_prefix=target/fuzz/$$target- || exit; \
	done

lint: $(LINTERS)/installed
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --all-features --locked -- -D warnings
	python3 tools/import_circles.py
	$(LINTERS)/bin/ruff format --check
	$(LINTERS)/bin/ruff check
	$(LINTERS)/bin/mypy tools python/weir python/jars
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

native-debug native-release: native-%: build-%
	mkdir -p target/native/$*/$$(uname -s)-$$(uname -m)
	strip -o target/native/$*/$$(uname -s)-$$(uname -m)/libweir_jni.so target/$*/libweir_jni.so

# Builds the Python package, and installs it beside the peers.
wheel-debug wheel-release: wheel-%: build-% $(TOOLS)/installed
	rm -rf target/wheels/$*
	$(TOOLS)/bin/maturin build --profile $(subst debug,dev,$*) --interpreter $(TOOLS)/bin/python --out target/wheels/$*
	$(INSTALL_WHEEL) target/wheels/$*/*.whl

install: build-$(PROFILE)
	$(call install_command,target/$(PROFILE),$(PREFIX),target/$(PROFILE)/weir)
	$(call install_library,target/$(PROFILE),$(PREFIX))

# SPARKS=4.1 builds just that jar.
spark: native-release
	$(call jars,target/native/release,spark/target)

# ARCHITECTURES=x86_64 builds for just that one.
dist: $(PACKERS)/installed
	rm -rf target/dist target/native/dist
	$(MAKE) $(PACKAGES)
	$(call jars,target/native/dist,target/dist)
	$(call jars_wheel,$(PACKERS),target/dist/*.jar,target/dist)
	cd target/dist && sha256sum * > SHA256SUMS

$(PACKAGES): built = target/$*-unknown-linux-gnu/release
$(PACKAGES): command = target/dist/weir-$(VERSION)-linux-$*
$(PACKAGES): library = target/dist/libweir-$(VERSION)-linux-$*
$(PACKAGES): dist-%: build-debug
	rustup target add $*-unknown-linux-gnu
	PATH="$(CURDIR)/$(PACKERS)/bin:$$PATH" CARGO_PROFILE_RELEASE_STRIP=symbols cargo zigbuild --release \
		--locked --package weir --package weir-ffi --package weir-jni --target $*-unknown-linux-gnu.2.28
	PATH="$(CURDIR)/$(PACKERS)/bin:$$PATH" maturin build --release --zig --compatibility manylinux_2_28 \
		--target $*-unknown-linux-gnu --out target/dist
	install -D -t target/native/dist/Linux-$* $(built)/libweir_jni.so
	$(call install_command,$(built),$(command),target/debug/weir)
	$(call install_library,$(built),$(library))
	for package in $(notdir $(command) $(library)); do \
		cp -r LICENSE README.md CHANGELOG.md CONTRIBUTING.md docs examples target/dist/$$package && \
		tar -C target/dist --remove-files --owner=0 --group=0 -czf target/dist/$$package.tar.gz $$package || exit; \
	done

# From the folder of the native libraries, into a folder.
define jars
	for spark in $(SPARKS); do \
		rm -rf spark/target/$$spark/classes/weir/native && \
		$(MAVEN) -Pspark-$$spark package -DskipTests -Dmaven.test.skip \
			-Dnative.folder=$(CURDIR)/$1 -Djar.folder=$(CURDIR)/$2 || exit; \
	done
endef

# With a virtual environment's pip, the wheel behind `weir-delta[spark]`: of these jars, into a folder.
define jars_wheel
	rm -rf target/jars-wheel && cp -r python/jars target/jars-wheel
	cp $2 target/jars-wheel/weir_spark_jars
	$1/bin/pip wheel --quiet --disable-pip-version-check --wheel-dir $3 target/jars-wheel
endef

# From a build's folder, into a prefix. The last argument is a `weir` that runs on this machine.
define install_command
	install -D -t "$2/bin" $1/weir
	install -d "$2/share/bash-completion/completions" "$2/share/zsh/site-functions" "$2/share/fish/vendor_completions.d"
	$3 completions bash > "$2/share/bash-completion/completions/weir"
	$3 completions zsh > "$2/share/zsh/site-functions/_weir"
	$3 completions fish > "$2/share/fish/vendor_completions.d/weir.fish"
endef

define install_library
	install -D -t "$2/lib" $1/libweir.so
	install -m 644 -t "$2/lib" $1/libweir.a
	install -D -m 644 -t "$2/include" include/weir.h include/weir_arrow.h
	install -D -m 644 -t "$2/lib/cmake/Weir" ffi/package/WeirConfig.cmake
	install -d "$2/lib/pkgconfig"
	sed 's/@VERSION@/$(VERSION)/' ffi/package/weir.pc > "$2/lib/pkgconfig/weir.pc"
endef

bench: bench-scan bench-store bench-loads bench-text bench-writes bench-merge bench-python bench-history bench-growth bench-upkeep bench-skew bench-spark bench-tpch bench-commands

chosen = $(if $(ONLY),$(filter $(ONLY),$1),$1)

# ONLY="dv20 runs" measures just those tables.
bench-scan: build-release $(TOOLS)/installed $(TABLES)/written
	$(TOOLS)/bin/python tools/bench_scan.py target/release $(TABLES) $(ONLY)

bench-store: build-release $(TOOLS)/installed $(TABLES)/written
	$(TOOLS)/bin/python tools/bench_store.py target/release/weir $(TABLES)

bench-loads: build-release $(TOOLS)/installed $(TABLES)/written
	$(TOOLS)/bin/python tools/bench_loads.py target/release/weir $(TABLES)

bench-text: build-release $(TOOLS)/installed $(TABLES)/written
	$(TOOLS)/bin/python tools/bench_text.py target/release/weir $(TABLES)

# ONLY="update delete" measures just that work.
bench-writes: build-release $(TOOLS)/installed $(TABLES)/written
	$(TOOLS)/bin/python tools/bench_writes.py target/release/weir $(TABLES) $(ONLY)

# ONLY=upsert or ONLY=large_upsert measures just that.
bench-merge: build-release $(TOOLS)/installed $(SAIL)/installed $(TABLES)/written
	$(TOOLS)/bin/python tools/bench_merge.py target/release/weir $(SAIL)/bin/python $(TABLES) $(ONLY)

bench-python: wheel-release $(TABLES)/written
	$(TOOLS)/bin/python tools/bench_python.py target/release/weir $(TABLES)

# ONLY=scd2 or ONLY=changes measures just that. The peers that read changes are on Spark 4.2.
bench-history: build-release $(TOOLS)/installed $(TOOLS_4_2)/installed $(TABLES)/written
	$(if $(call chosen,scd2),$(TOOLS)/bin/python tools/bench_history.py target/release/weir $(TABLES) scd2)
	$(if $(call chosen,changes),$(TOOLS_4_2)/bin/python tools/bench_history.py target/release/weir $(TABLES) changes)

# ONLY="files columns" grows just those.
bench-growth: build-release $(TOOLS)/installed
	$(TOOLS)/bin/python tools/bench_growth.py target/release/weir $(ONLY)

bench-upkeep: build-release $(TOOLS)/installed
	$(TOOLS)/bin/python tools/bench_upkeep.py target/release/weir

bench-skew: build-release $(TOOLS)/installed
	$(TOOLS)/bin/python tools/bench_skew.py target/release/weir

# ONLY="scd2 join" measures just that work.
bench-commands: works = $(call chosen,update rewrite delete upsert scd2 join)
bench-commands: $(TOOLS)/installed $(TOOLS_4_2)/installed $(TABLES)/written
	$(MAKE) spark SPARKS="4.1 4.2"
	$(if $(works),$(TOOLS)/bin/python tools/bench_commands.py spark/target/weir-spark-4.1_2.13-$(VERSION).jar $(TABLES) $(works))
	$(if $(call chosen,history),$(TOOLS_4_2)/bin/python tools/bench_commands.py spark/target/weir-spark-4.2_2.13-$(VERSION).jar $(TABLES) history)

# ONLY="plain dv1" measures just those tables.
bench-spark: spark-with-comet
	$(TOOLS)/bin/python tools/bench_spark.py $(BOTH_PLUGINS) $(TABLES) $(ONLY)

bench-tpch: spark-with-comet
	$(TOOLS)/bin/python tools/bench_tpch.py $(BOTH_PLUGINS) $(TABLES)

spark-with-comet: $(TOOLS)/installed $(TABLES)/written
	$(MAKE) spark SPARKS=4.1

# Puts the last results in docs/performance.md and its chart.
bench-docs: $(TOOLS)/installed
	$(TOOLS)/bin/python tools/bench_docs.py

# ONLY=unpack measures just the benchmarks whose names match.
bench-kernels:
	cargo bench --workspace --bench kernels --locked -- $(ONLY)

# ONLY="expressions dml" records just those parts.
spark-data: $(TOOLS)/installed
	$(TOOLS)/bin/python tools/spark_data.py $(ONLY)

$(TABLES)/written: tools/bench_tables.py tools/bench_other_writers.py | $(TOOLS)/installed
	rm -rf $(TABLES)
	$(TOOLS)/bin/python tools/bench_tables.py $(TABLES)
	touch $@

$(TOOLS)/installed: tools/requirements.txt
$(LINTERS)/installed: tools/lint-requirements.txt
$(PACKERS)/installed: tools/dist-requirements.txt
$(SAIL)/installed: tools/sail-requirements.txt
$(TOOLS)/installed $(LINTERS)/installed $(PACKERS)/installed $(SAIL)/installed:
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

# Delta's package does not list this patch release of Spark, though its jars run on it.
$(TOOLS_4_2)/installed: tools/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-deps pyspark==4.2.1
	touch $@
