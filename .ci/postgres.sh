# shellcheck shell=bash
# Source this file for a throwaway PostgreSQL cluster:
#
#   . .ci/postgres.sh
#   trap stop_postgres EXIT
#   start_postgres [LINE...]    # each is added to postgresql.conf
#
# start_postgres exports:
#   SAYSO_TEST_POSTGRES      the administrator's URL, with no query
#   SAYSO_TEST_POSTGRES_CA   the authority behind its certificate, for localhost and 127.0.0.1
#   SAYSO_TEST_POSTGRES_BIN  the folder that holds pg_ctl, psql and the rest

postgres_bin() {
    local initdb
    initdb=$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)
    [[ -x $initdb ]] && dirname "$initdb"
}

install_postgres() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -y --no-install-recommends) root=()
    ((EUID == 0)) || root=(sudo)
    # With no main cluster, the package has no service to start.
    "${root[@]}" mkdir -p /etc/postgresql-common/createcluster.d &&
        echo 'create_main_cluster = false' |
        "${root[@]}" tee /etc/postgresql-common/createcluster.d/no-main-cluster.conf >/dev/null &&
        "${root[@]}" "${apt[@]}" update &&
        "${root[@]}" "${apt[@]}" install postgresql openssl
}

# PostgreSQL refuses to run as root.
as_postgres_owner() (
    cd "$postgres_dir" || exit
    if ((EUID == 0)); then runuser -u postgres -- "$@"; else "$@"; fi
)

make_postgres_certificates() {
    local new=(openssl req -x509 -days 7 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256)
    as_postgres_owner "${new[@]}" -subj '/CN=Throwaway CA' -keyout ca.key -out ca.pem &&
        as_postgres_owner "${new[@]}" -subj /CN=localhost -CA ca.pem -CAkey ca.key \
            -addext basicConstraints=critical,CA:FALSE \
            -addext subjectAltName=DNS:localhost,IP:127.0.0.1 \
            -keyout data/server.key -out data/server.crt
}

make_postgres_cluster() {
    echo "$1" >"$postgres_dir/password" || return
    ((EUID != 0)) || chown -R postgres "$postgres_dir" || return
    as_postgres_owner "$SAYSO_TEST_POSTGRES_BIN/initdb" --pgdata data --username postgres \
        --pwfile password --auth scram-sha-256 --encoding UTF8 --no-locale --no-sync &&
        make_postgres_certificates &&
        printf '%s\n' "listen_addresses = '127.0.0.1'" "unix_socket_directories = ''" \
            'ssl = on' 'max_connections = 500' >>"$postgres_dir/data/postgresql.conf" || return
    # The administrator is spared SCRAM, which is slow in a debug build.
    printf 'host all %s 127.0.0.1/32 %s\n' postgres password all scram-sha-256 \
        >"$postgres_dir/data/pg_hba.conf"
}

start_postgres() {
    postgres_bin >/dev/null || install_postgres || return
    SAYSO_TEST_POSTGRES_BIN=$(postgres_bin) || return
    # Not /tmp, which may be in memory, where a commit costs nothing.
    postgres_dir=$(mktemp -d /var/tmp/sayso-postgres.XXXXXX) || return
    local password port
    password=$(openssl rand -hex 16) || return
    if make_postgres_cluster "$password" >"$postgres_dir/setup.log" 2>&1; then
        printf '%s\n' "$@" >>"$postgres_dir/data/postgresql.conf"
        # Binding is the only sure test of a port. These lie below the ephemeral range.
        for port in $(shuf -i 20000-29999 -n 10); do
            echo "port = $port" >>"$postgres_dir/data/postgresql.conf"
            if as_postgres_owner "$SAYSO_TEST_POSTGRES_BIN/pg_ctl" start --silent --wait \
                --pgdata "$postgres_dir/data" --log server.log; then
                export SAYSO_TEST_POSTGRES="postgres://postgres:$password@127.0.0.1:$port/postgres"
                export SAYSO_TEST_POSTGRES_CA="$postgres_dir/ca.pem" SAYSO_TEST_POSTGRES_BIN
                return
            fi
        done
    fi
    cat "$postgres_dir"/*.log >&2
    stop_postgres
    return 1
}

stop_postgres() {
    [[ -n ${postgres_dir:-} ]] || return 0
    if [[ -f $postgres_dir/data/postmaster.pid ]]; then
        as_postgres_owner "$SAYSO_TEST_POSTGRES_BIN/pg_ctl" stop --silent --wait \
            --pgdata data --mode immediate || return
    fi
    # In the background, since the files of a thousand databases take a minute.
    rm -rf "$postgres_dir" &>/dev/null &
    unset postgres_dir SAYSO_TEST_POSTGRES SAYSO_TEST_POSTGRES_CA SAYSO_TEST_POSTGRES_BIN
}
