#!/usr/bin/env bash
# Runs inside a fresh Debian 12 that has /packages and a clone in /source. Each step has only what the earlier ones
# installed.
set -euo pipefail
# shellcheck source=tests/install/main_job.sh
source /source/tests/install/main_job.sh
export DEBIAN_FRONTEND=noninteractive LANG=C.UTF-8
add() {
    apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

echo "The archive, as a user who is not root"
tar -C /opt --strip-components=1 -xzf /packages/shardwright-cli-*.tar.gz
setpriv --reuid=65534 --regid=65534 --clear-groups bash -ec \
    'source /source/tests/install/main_job.sh; fix_with_commands /tmp/archive /opt/bin/shardwright-cli'

echo "The command line's package"
apt-get update -qq
add /packages/shardwright-cli_*.deb
[[ $(dpkg-query -W) != *libqt* ]]
fix_with_commands /tmp/commands shardwright-cli

echo "The window's package"
add /packages/shardwright_*.deb "${window_test_packages[@]}"
xvfb-run -a /source/tests/install/main_job.sh /tmp/window /usr/bin
apt-get purge -y -qq --autoremove shardwright shardwright-cli >/dev/null

echo "The README's two commands"
/source/installers/bootstrap.sh test | tail -4
xvfb-run -a /source/tests/install/main_job.sh /tmp/readme /source/build/release/bin /source/installers/bootstrap.sh run
