#!/usr/bin/env bash
# Installs the last commit outside the checkout, from a git URL and from packages, and runs each
# copy's demo in an empty folder. Debug builds share most of their work with the other stages.
set -euo pipefail
cd "$(dirname "$0")/.."

CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT

install_and_run() {
    local root=$outside/$1
    shift
    cargo install --quiet --debug --locked --root "$root" "$@"
    mkdir "$root/empty"
    (cd "$root/empty" && "$root/bin/sayso" demo --auto | tail -n 2)
}

# A repository of its own, since the checkout may be shallow.
git init --quiet "$outside/source"
git archive HEAD | tar -x -C "$outside/source"
cd "$outside/source"
git add --all
git -c user.name=CI -c user.email=ci@example.com commit --quiet --message Snapshot
install_and_run from-git --git "file://$PWD" sayso-cli

cargo package --quiet --locked --no-verify --workspace --exclude sayso-fuzz
mkdir -p "$outside/packages/.cargo"
version=$(cargo pkgid sayso-cli)
version=${version##*@}
{
    # A package carries no profiles, and its siblings are in no registry.
    sed -n '/^\[profile\.dev\]/,$p' Cargo.toml
    echo '[patch.crates-io]'
    for folder in crates/*; do
        name=sayso-${folder#crates/}
        tar -xzf "$CARGO_TARGET_DIR/package/$name-$version.crate" -C "$outside/packages"
        [[ $name == sayso-cli ]] || echo "$name.path = '$name-$version'"
    done
} >"$outside/packages/.cargo/config.toml"
cd "$outside/packages/sayso-cli-$version"
rm -rf "$outside/source"
cargo fetch --quiet
install_and_run from-packages --path .
