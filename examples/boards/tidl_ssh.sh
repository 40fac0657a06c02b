#!/usr/bin/env bash
# A board command for a TI board over ssh, for the onnxruntime and tflite flows. It needs
# tidl_on_board.py beside it, and a login by key. docs/devices.md describes the protocol.
#
# NOT RUN ON HARDWARE: it is tested against stand-ins for ssh and for TI's runtimes.
#
# devices:
#   tda4vm: {command: [boards/tidl_ssh.sh], env: {BOARD: "${TDA4VM_LOGIN}"}}
set -euo pipefail

folder=$1
: "${BOARD:?set BOARD to user@host}"
cp "$(dirname "$0")/tidl_on_board.py" "$folder"

# The request travels on stdin and the outputs on stdout, so TIDL's own output goes to stderr.
on_board='set -e; work=$(mktemp -d); trap "rm -rf $work" EXIT; cd "$work"
tar -xf -; python3 tidl_on_board.py >&2; tar -cf - outputs'
tar -C "$folder" -cf "$folder/request.tar" request.json artifact inputs outputs tidl_on_board.py
"${SSH:-ssh}" -o BatchMode=yes "$BOARD" "$on_board" <"$folder/request.tar" >"$folder/outputs.tar"
tar -C "$folder" -xf "$folder/outputs.tar" outputs
