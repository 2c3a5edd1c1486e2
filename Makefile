export PATH := $(PATH):$(HOME)/.cargo/bin

.PHONY: build run test lint setup-test

build:
	deploy/setup.sh
	cargo build --locked --release --package holdfast

run: build
	target/release/holdfast dev

setup-test:
	deploy/setup.sh test

lint: setup-test
	cargo fmt --all --check
	shellcheck .ci/run deploy/*.sh
	cargo clippy --locked --workspace --all-targets -- -D warnings

test: lint
	cargo build --locked --workspace
	cargo test --locked --workspace
