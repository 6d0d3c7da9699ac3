#!/usr/bin/env bash
# A throwaway cluster that lasts until standard input closes. Prints its URL, then obeys each line,
# "start" or a mode of `pg_ctl stop`, and answers "done".
set -euo pipefail

# shellcheck source=.ci/postgres.sh
. "$(dirname "$0")/../../.ci/postgres.sh"
trap stop_postgres EXIT
start_postgres >&2
echo "$SAYSO_TEST_POSTGRES?sslmode=verify-full&sslrootcert=$SAYSO_TEST_POSTGRES_CA"

while read -r order; do
    [[ $order == start ]] && action=(start --log server.log) || action=(stop --mode "$order")
    as_postgres_owner "$SAYSO_TEST_POSTGRES_BIN/pg_ctl" "${action[@]}" --silent --wait \
        --pgdata "$postgres_dir/data" </dev/null >&2
    echo "done"
done
