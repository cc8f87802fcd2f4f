#!/bin/sh
# Installs the Chromium that the console's tests drive. Without one they skip, or fail when CI=true.
set -u
. "$(dirname "$0")/packages.sh"

have chromium || have chromium-browser || apt_install chromium fonts-liberation ||
    echo "test-browser: no Chromium. Install your system's package." >&2
