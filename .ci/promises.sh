#!/usr/bin/env bash
# Checks that the libraries still have the items that promises/ lists.
# With --list it prints all their public items, from which to copy those that the manual shows.
set -euo pipefail
cd "$(dirname "$0")/.."
export LC_ALL=C

target=${CARGO_TARGET_DIR:-target}
failed=0

rust_items() {
    local crate alone files=()
    for crate in agent bounds guard protocol; do
        # As its users build it, with no feature that another crate of the workspace turns on.
        alone=(--quiet --locked --package "sayso-$crate")
        cargo check "${alone[@]}" || return
        RUSTDOC=$PWD/.ci/rustdoc-json.sh cargo doc --no-deps "${alone[@]}" || return
        files+=("$target/doc/sayso_$crate.json")
    done
    # Only a declaration keeps its modules. Elsewhere rustdoc names private ones, which may move.
    # The number of private fields is no promise.
    cargo run --quiet --locked --package sayso-promises --features lister -- "${files[@]}" |
        sed -E '/pub (const|enum|struct) /!s/\b([a-z_]+::)([a-z0-9_]+::)+([A-Z])/\1\3/g; s/\(_(, _)+\)$/(_)/'
}

python_items() {
    "$target/python/bin/python" promises/python_items.py
}

for language in rust python; do
    list=promises/$language.txt
    present=$("${language}_items" | sort -u)
    [[ ${1:-} != --list ]] || echo "$present"
    gone=$(comm -23 <(sort "$list") - <<<"$present")
    [[ -z $gone ]] || printf '%s has these, so they must keep working:\n%s\n\n' "$list" "$gone"
    [[ -z $gone ]] || failed=1
done
exit "$failed"
