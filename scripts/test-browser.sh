#!/bin/sh
# Installs the Chromium that the console's tests drive. Without one they skip, or fail when CI=true.
set -u
. "$(dirname "$0")/packages.sh"

have chromium || have chromium-browser || apt_install chromium fonts-liberation ||
    echo "test-browser: no Chromium. Install your system's package." >&2

# Playwright brings a Node.js of its own, which needs a library that a minimal system lacks.
for node in "$(dirname "$0")"/../.venv/lib/*/site-packages/playwright/driver/node; do
    "$node" --version >/dev/null 2>&1 || apt_install libatomic1 ||
        echo "test-browser: Playwright cannot start. Install your system's libatomic." >&2
done
