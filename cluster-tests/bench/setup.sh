#!/usr/bin/env bash
# Installs the brokers that Holdfast is compared with into the user's cache folder, and prints
# that folder. Nothing is installed system-wide, and nothing is started.
set -euo pipefail

readonly PEERS="${XDG_CACHE_HOME:-$HOME/.cache}/holdfast/peers"

say() { echo "setup: $*" >&2; }

fail() {
    say "$*"
    exit 1
}

# Stable Debian's NATS is too old to be fair. A private package list reaches the one in sid without
# changing what the system installs.
install_nats() {
    local mirror apt="$PEERS/apt"
    command -v apt-get >/dev/null || fail "this is not Debian; put nats-server in $PEERS/nats/bin"
    # shellcheck disable=SC2016 # apt expands the field.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    [ -n "$mirror" ] || fail "apt knows no Debian mirror; run apt-get update, or put nats-server in $PEERS/nats/bin"
    rm -rf "$apt"
    mkdir -p "$apt/lists/partial" "$apt/cache" "$apt/parts" "$PEERS/nats/bin"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror sid main" >"$apt/sources.list"
    local private=(
        -qq -o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/parts"
        -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt/cache" -o Acquire::Languages=none
        -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false
    )
    apt-get "${private[@]}" update
    (cd "$apt" && apt-get "${private[@]}" download nats-server)
    dpkg-deb -x "$apt"/nats-server_*.deb "$apt/unpacked"
    mv "$apt"/unpacked/usr/*bin/nats-server "$PEERS/nats/bin"
    rm -rf "$apt"
}

install_rabbitmq() {
    command -v micromamba >/dev/null ||
        fail "RabbitMQ comes from conda-forge; install micromamba"
    rm -rf "$PEERS/rabbitmq"
    micromamba create -q -y -p "$PEERS/rabbitmq" -c conda-forge 'rabbitmq-server>=4.2'
}

if [ ! -x "$PEERS/nats/bin/nats-server" ]; then
    say "installing NATS"
    install_nats >&2
fi
if [ ! -x "$PEERS/rabbitmq/bin/rabbitmq-server" ]; then
    say "installing RabbitMQ"
    install_rabbitmq >&2
fi
echo "$PEERS"
