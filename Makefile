.PHONY: header

header:
	cbindgen --quiet --config cbindgen.toml --output include/fmq.h src/capi/mod.rs
