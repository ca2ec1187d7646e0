#!/usr/bin/env bash
# Takes the manual's screenshots from the real window, under Xvfb.
# Usage: docs/images/make.sh MODEL OTHER    The manual shows openai-community/gpt2 and distilbert/distilgpt2.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=installers/packages.sh
source "$here/../../installers/packages.sh"

if [[ -z ${INSIDE_XVFB:-} ]]; then
    install_missing xvfb xauth xdotool imagemagick
    INSIDE_XVFB=1 exec xvfb-run -a -s '-screen 0 1280x800x24' "$0" "${1:?a model}" "${2:?another model}"
fi

XDG_CONFIG_HOME=$(mktemp -d)
export XDG_CONFIG_HOME QT_QPA_PLATFORM=xcb
trap 'rm -r "$XDG_CONFIG_HOME"' EXIT
mkdir "$XDG_CONFIG_HOME/shardwright"

# shoot NAME THEME Y PATH...: clicks the row at height Y first.
shoot() {
    printf '[General]\nversion=1\ntheme=%s\n' "$2" >"$XDG_CONFIG_HOME/shardwright/settings.ini"
    "$here/../../build/release/bin/shardwright" "${@:4}" &
    timeout 20 xdotool search --sync --onlyvisible --name ' — Shardwright' >/dev/null
    sleep 1
    xdotool mousemove 300 "$3" click 1 mousemove 600 10 sleep 1
    import -window root -strip "$here/$1.png"
    kill $!
    wait $! || true
}

shoot browse light 366 "$1"
shoot compare dark 480 "$1" "$2"
