#!/bin/sh
# Fetches the servers that the tests run against. It starts no service.
# A server that cannot be had is reported here; its tests then skip, or fail when CI=true.
set -u
. "$(dirname "$0")/packages.sh"

home="$(cd "$(dirname "$0")/.." && pwd)/.test-servers"
azurite=azurite@3.35.0
dbt="dbt-core==1.10.23 dbt-duckdb==1.10.1"
PATH="$PATH:/usr/sbin:$home/debs/usr/sbin"
mkdir -p "$home" && cd "$home" || exit 1

missing() { echo "test-servers: no $1. $2" >&2; }

# An unpacked program can outlast its libraries, as when the checkout moves to a new machine.
can_run() { have "$1" && ! ldd "$(command -v "$1")" 2>/dev/null | grep -q 'not found'; }

# Installing a server's package would start it on every interface, so it is only unpacked.
unpack() {
    apt_update || return 1
    # shellcheck disable=SC2046
    apt_install $(apt-cache depends "$1" | sed -n 's/^ *Depends: \(lib.*\)/\1/p')
    apt-get download -qq "$1" 2>/dev/null && dpkg -x "$1"_*.deb debs && rm "$1"_*.deb
}

have openssl || apt_install openssl || missing openssl "Install your system's package."
can_run sshd || { unpack openssh-server && can_run sshd; } ||
    missing "OpenSSH server" "Install your system's package."
can_run vsftpd || { unpack vsftpd && can_run vsftpd; } ||
    missing vsftpd "Install your system's package."

fetch_azurite() {
    have node && have npm || apt_install nodejs npm || return 1
    [ -x node_modules/.bin/azurite-blob ] ||
        npm install --prefix . --silent --no-audit --no-fund "$azurite"
}
fetch_azurite || missing Azurite "Install Node.js and npm, and run this again."

has_postgres() {
    for program in postgres /usr/lib/postgresql/*/bin/postgres debs/usr/lib/postgresql/*/bin/postgres
    do
        can_run "$program" && return
    done
}
unpack_postgres() {
    [ -d /usr/share/zoneinfo ] || apt_install tzdata
    apt_update &&
        unpack "$(apt-cache depends postgresql | sed -n 's/.*Depends: \(postgresql-[0-9]*\)$/\1/p')"
}
has_postgres || { unpack_postgres && has_postgres; } ||
    missing PostgreSQL "Install your system's package."

# dbt has a venv of its own, since its pins would hold ours back.
if [ ! -x dbt/bin/dbt ]; then
    # shellcheck disable=SC2086,SC2046
    ../.venv/bin/uv venv --quiet --clear --python ../.venv/bin/python dbt &&
        ../.venv/bin/uv pip install --quiet --compile-bytecode --python dbt/bin/python $dbt \
            $(grep -E '^(deltalake|duckdb|pyarrow)==' ../constraints.txt) ||
        missing dbt "Run scripts/setup, and then this again."
fi
