# Each target installs what it lacks, and after that works offline. To install libfmq, use CMake.

export PATH := $(CURDIR)/.tools/bin:$(PATH)
MAKEFLAGS += --no-print-directory

# Paths go to the demo through the environment, unexpanded, so that they may hold any character.
override INPUT := $(value INPUT)
override OUTPUT := $(value OUTPUT)
export INPUT OUTPUT
MAKEOVERRIDES =

.PHONY: demo test chaos merges tree soak fuzz bench bench-calls waypoint-campaign waypoint-bench header packages test-packages wheel test-wheel

# INPUT=<file> OUTPUT=<file> carries that file, in place of made-up data.
demo:
	@scripts/setup.sh build
	@scripts/build.sh release --target examples fmq-program
	@PATH="$(CURDIR)/build-release/bin:$$PATH" build-release/examples-c/readout/demo.sh

test:
	@scripts/setup.sh build header test
	@scripts/test.sh

# MERGES=<count> and SEED=<number> choose the campaign.
merges:
	@scripts/setup.sh build
	@scripts/build.sh release --target test-campaign
	@for transport in shmem zeromq; do \
		FMQ_NO_TIME_LIMIT=1 FMQ_MERGES=$(or $(MERGES),1000) FMQ_SEED=$(or $(SEED),1) ctest/harness/in-pid-namespace.sh \
			build-release/ctest/streams/cases/test-campaign random_merges_show_no_gap_and_no_repeat.$$transport || exit; \
	done

# ARGS goes to benches/tree.py.
tree:
	@scripts/setup.sh build tree
	@scripts/build.sh release --target fmq-program bench-tree
	@ctest/harness/isolated.sh python3 benches/tree.py build-release $(ARGS)

# KILLS=<count> and SEED=<number> choose the campaign.
chaos:
	@scripts/setup.sh build
	@scripts/build.sh release --target test-chaos
	@FMQ_NO_TIME_LIMIT=1 FMQ_KILLS=$(or $(KILLS),10000) FMQ_SEED=$(or $(SEED),1) ctest/harness/in-pid-namespace.sh \
		build-release/ctest/chaos/test-chaos random_topologies_keep_a_clean_ledger.shmem

# MINUTES=<count> is its length.
soak:
	@scripts/setup.sh build
	@scripts/build.sh release --target test-chaos
	@FMQ_NO_TIME_LIMIT=1 FMQ_SECONDS=$$((60 * $(or $(MINUTES),30))) FMQ_SEED=$(or $(SEED),1) \
		ctest/harness/in-pid-namespace.sh build-release/ctest/chaos/test-chaos survivors_stay_flat.shmem

# TARGET=<a folder of fuzz/seeds> runs for SECONDS=<count>. With no TARGET, each does in turn.
fuzz:
	@scripts/setup.sh
	@scripts/fuzz.sh $(or $(SECONDS),600) $(TARGET)

# FAIRMQ=, ICEORYX2= and AERON=<prefix> set installed peers beside libfmq. ARGS go to benches/run.py: try ARGS=--help.
bench:
	@scripts/setup.sh build bench
	@scripts/build.sh release --target fmq-installed
	@scripts/bench.sh $(ARGS)

# What users call beyond a bare link. FAIRMQ=<prefix> is as above, and ARGS go to benches/calls.py.
bench-calls:
	@SCRIPT=calls.py $(MAKE) bench ICEORYX2= AERON=

# 100,000 messages cross two brokers, while each broker and each waypoint is killed.
waypoint-campaign:
	@scripts/setup.sh build brokers
	@scripts/build.sh release --target fmq-program waypoint-end
	@scripts/waypoints.sh ctest/waypoints/campaign.py

waypoint-bench:
	@scripts/setup.sh build brokers
	@scripts/build.sh release --target fmq-installed
	@cargo build --locked --release --package fmq-program --example direct-amqp
	@PATH="$(CURDIR)/target/release/examples:$$PATH" scripts/waypoints.sh benches/waypoints/waypoint_bench.py

# A .deb, a .rpm and a tarball for this system, in dist/packages/.
packages:
	@scripts/setup.sh build packages
	@scripts/packages.sh

# Runs the demo and a user's programs from each of those, and from this checkout's last commit through FetchContent.
test-packages: packages
	@ctest/packaging/release.sh

# The Python wheel for release, which loads on glibc 2.34 and later, and the source distribution. Both go to dist/.
wheel:
	@scripts/setup.sh build wheel
	@scripts/wheel.sh

# Installs those two and this checkout's last commit, each in a new environment. It needs PyPI, and builds three times.
test-wheel: wheel
	@bindings/python/tests/check-packages.sh

header:
	@scripts/setup.sh header
	@scripts/header.sh
