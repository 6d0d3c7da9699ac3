# shellcheck shell=bash
# node_of_version MAJOR prints the path of a Node.js that is at least so new. If the one on the PATH
# is older, it installs that version from conda-forge into the target directory.

node_of_version() {
    if (($(node -p 'parseInt(process.versions.node)') >= $1)); then
        command -v node
        return
    fi
    local prefix
    prefix=$(realpath -m "${CARGO_TARGET_DIR:-target}/node-$1")
    if [[ ! -x $prefix/bin/node ]]; then
        if ! command -v micromamba >/dev/null; then
            echo "this needs Node.js $1 or later, or micromamba to install that" >&2
            return 1
        fi
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "nodejs=$1" >&2 || return
    fi
    echo "$prefix/bin/node"
}
