#!/usr/bin/env bash
# Runs the chart's alerts and the dashboard's queries in promtool. Arguments go to pytest.
# Unless promtool is on the PATH, the first run unpacks it from Debian's package, with no need of root.
set -euo pipefail
cd "$(dirname "$0")/../.."

KEPT=${XDG_CACHE_HOME:-$HOME/.cache}/smart-router-alerts
export PATH=$PATH:$KEPT/bin

unpack_promtool() (
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  # With lists of its own and no hooks, apt can run beside another apt, and changes nothing.
  mkdir -p lists/partial
  printf '#clear APT::Update::%s;\n' Post-Invoke Post-Invoke-Success >apt.conf
  own=(-qq -c apt.conf -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o "APT::Sandbox::User=$(id -un)")
  apt-get "${own[@]}" update
  # Later releases of Debian give promtool a package of its own.
  apt-get "${own[@]}" download promtool 2>/dev/null || apt-get "${own[@]}" download prometheus
  dpkg --extract ./*.deb unpacked
  install -D unpacked/usr/bin/promtool "$KEPT/bin/promtool"
)

if ! type promtool &>/dev/null; then
  if ! type apt-get &>/dev/null; then
    echo "alert tests: SKIPPED. They need Prometheus's promtool on the PATH, or apt-get." >&2
    [[ -z ${CI:-} ]] || { echo "alert tests: Under CI, a skip is a failure." >&2; exit 1; }
    exit 0
  fi
  unpack_promtool
fi
promtool check rules charts/smart-router/files/alerts.yaml
.venv/bin/python -m pytest -q tests/alerts/rules.py "$@"
