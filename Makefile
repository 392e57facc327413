# Each target installs what it lacks, and after that works offline. To install libfmq, use CMake.

export PATH := $(CURDIR)/.tools/bin:$(PATH)
MAKEFLAGS += --no-print-directory

.PHONY: test bench header

test:
	@scripts/setup.sh build header test
	@scripts/test.sh

# FAIRMQ=<prefix> sets an installed FairMQ beside libfmq. ARGS go to benches/run.py: try ARGS=--help.
bench:
	@scripts/setup.sh build bench
	@scripts/build.sh release --target fmq-library
	@scripts/bench.sh "$(FAIRMQ)" $(ARGS)

header:
	@scripts/setup.sh header
	@scripts/header.sh
