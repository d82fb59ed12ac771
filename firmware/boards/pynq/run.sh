#!/bin/sh
# Runs edge-ids.pyz on the board as PYNQ needs it: as root, with PYNQ's Python and XRT's settings.
program=$(dirname "$0")/${EDGE_IDS_PROGRAM:-edge-ids.pyz}
[ -e /etc/profile.d/pynq_venv.sh ] || exec python3 "$program" "$@"
[ "$(id -u)" = 0 ] || exec sudo sh "$0" "$@"
exec bash -c '. /etc/profile.d/xrt_setup.sh; . /etc/profile.d/pynq_venv.sh; exec python3 "$@"' bash "$program" "$@"
