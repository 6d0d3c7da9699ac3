# shellcheck shell=bash
# Programs from conda-forge, installed into the target directory. Each function prints a path.

# conda_program PROGRAM PACKAGE
conda_program() {
    local prefix
    prefix=$(realpath -m "${CARGO_TARGET_DIR:-target}/conda/$1")
    if [[ ! -x $prefix/bin/$1 ]]; then
        if ! command -v micromamba >/dev/null; then
            echo "this needs $2, or micromamba to install that" >&2
            return 1
        fi
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$2" >&2 || return
    fi
    echo "$prefix/bin/$1"
}

# The same, unless the program is on the PATH.
from_conda() {
    command -v "$1" || conda_program "$@"
}

# node_of_version MAJOR gives a Node.js that is at least so new.
node_of_version() {
    if (($(node -p 'parseInt(process.versions.node)') >= $1)); then
        command -v node
    else
        conda_program node "nodejs=$1"
    fi
}
