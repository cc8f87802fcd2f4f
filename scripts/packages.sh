# Functions with which the other scripts install system packages. Read it with `.`.

have() { command -v "$1" >/dev/null 2>&1; }

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif ! have sudo; then
        return 1
    elif [ -t 0 ]; then
        sudo "$@"
    else
        sudo --non-interactive "$@"
    fi
}

# A new machine has no package lists. A failed update is no obstacle if old ones will do.
apt_update() {
    have apt-get || return 1
    [ -n "${apt_updated:-}" ] || as_root apt-get update -qq || true
    apt_updated=yes
}

apt_install() {
    apt_update && echo "Installing $*" >&2 &&
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -qq --yes --no-install-recommends --no-upgrade "$@" >/dev/null
}
