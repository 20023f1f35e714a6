#!/bin/sh
# Starts Playwright's driver without the bot's environment, which holds secrets.
# $1 is the driver's script. Playwright's own Node.js is one folder above that.
node=${DRIVER_NODEJS_PATH:-${1%/*}/../node}
exec /usr/bin/env -i PATH="$PATH" HOME="$HOME" TMPDIR="${TMPDIR:-/tmp}" PW_LANG_NAME=python "$node" "$@"
