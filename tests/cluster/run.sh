#!/usr/bin/env bash
# Runs the cluster tests on a Kubernetes made for the purpose, and removes it. Arguments go to pytest.
# It uses the cluster in harness/ where that can run, and otherwise kind. Never your kubeconfig.
# With --prepare it only fetches the programs and builds the images.
# With --slow it runs the tests marked slow instead, which also need the last release's images.
set -euo pipefail
cd "$(dirname "$0")/../.."

CLUSTER=tests/cluster/harness/cluster.sh
IMAGES=tests/cluster/harness/image.sh
# What the README builds and loads.
ROUTER=smart-router:0.1.0
SIDECAR=smart-router-sidecar:0.1.0
AGENT=support-agent:0.1.0
AGENT_DOCKERFILE=docs/examples/support/Dockerfile
HELPDESK=helpdesk-agent:0.1.0
RELEASED_COMMIT=7180aed
RELEASED_ROUTER=smart-router:released
RELEASED_AGENT=support-agent:released
LOADED=("$ROUTER" "$SIDECAR" "$AGENT")

MARKS="not slow"
if [[ ${1:-} == --slow ]]; then
  MARKS=slow
  LOADED+=("$RELEASED_ROUTER" "$RELEASED_AGENT")
  shift
else
  LOADED+=("$HELPDESK")
fi
PYTEST=(.venv/bin/pytest -o addopts=--import-mode=importlib -v --durations=5 -m "$MARKS" tests/cluster "$@")
# Fixtures are not timed, since one waits for the story and the others have limits of their own.
PYTEST+=(-o timeout=600 -o timeout_func_only=true)
# In a whole run, the story goes on beside the other tests.
[[ $MARKS == slow || $# -gt 0 ]] || PYTEST+=(--numprocesses 2 --dist loadgroup --max-worker-restart 0)

SCRATCH=$(mktemp -d)
export TESTCLUSTER_SCRATCH=$SCRATCH TESTCLUSTER_DIR=$SCRATCH/cluster
export HELM_CACHE_HOME=$SCRATCH/helm HELM_CONFIG_HOME=$SCRATCH/helm HELM_DATA_HOME=$SCRATCH/helm
export TESTCLUSTER_RELEASED=$SCRATCH/released

say() { echo "cluster tests (${SECONDS}s): $*" >&2; }

# Takes the words that stand for `docker build --tag`.
build_images() {
  "$@" "$AGENT" --file "$AGENT_DOCKERFILE" . &
  local agent=$!
  "$@" "$SIDECAR" --target sidecar .
  "$@" "$ROUTER" .
  wait "$agent"
  if [[ $MARKS != slow ]]; then
    "$@" "$HELPDESK" docs/examples/helpdesk
    return
  fi
  mkdir "$TESTCLUSTER_RELEASED"
  git archive "$RELEASED_COMMIT" | tar -x -C "$TESTCLUSTER_RELEASED"
  "$@" "$RELEASED_ROUTER" "$TESTCLUSTER_RELEASED"
  "$@" "$RELEASED_AGENT" --file "$TESTCLUSTER_RELEASED/$AGENT_DOCKERFILE" "$TESTCLUSTER_RELEASED"
}

# All of it is kept, so a second time takes seconds.
prepare_harness() {
  $IMAGES install
  $CLUSTER install
  $IMAGES base
  build_images $IMAGES build
}

# Takes a command, and runs it for all the loaded images at once, with each one's name and archive.
for_each_image() {
  local image jobs=() job
  for image in "${LOADED[@]}"; do
    "$1" "$image" "$SCRATCH/${image/:/-}.tar" &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job"; done
}

save() { $IMAGES save "$1" "$2"; }
load() { $CLUSTER load "$2" && rm "$2"; }

set_up_harness() {
  prepare_harness
  $CLUSTER up &
  local cluster=$!
  for_each_image save
  wait "$cluster"
  for_each_image load
}

on_harness() {
  trap 'wait; $CLUSTER down; rm -rf "$SCRATCH"' EXIT
  say "setting up"
  set_up_harness >/dev/null
  say "testing"
  $CLUSTER run env TESTCLUSTER=harness "${PYTEST[@]}"
}

on_kind() {
  KIND_NAME=smart-router-test-$$
  export KUBECONFIG=$SCRATCH/kubeconfig KUBECACHEDIR=$SCRATCH/kubectl-cache
  trap 'kind delete cluster --name "$KIND_NAME"; rm -rf "$SCRATCH"' EXIT
  build_images docker build --tag
  kind create cluster --name "$KIND_NAME" --wait 5m
  kind load docker-image --name "$KIND_NAME" "${LOADED[@]}"
  TESTCLUSTER=kind "${PYTEST[@]}"
}

if [[ ${1:-} == --prepare ]]; then
  rmdir "$SCRATCH"
  if $CLUSTER possible; then prepare_harness >/dev/null; fi
  exit 0
elif $CLUSTER possible; then
  on_harness
elif type kind kubectl helm docker &>/dev/null && docker info &>/dev/null; then
  on_kind
else
  rmdir "$SCRATCH"
  say "SKIPPED. They need kind, kubectl, helm and Docker; or Debian, root, cgroup v1 and micromamba."
  [[ -z ${CI:-} ]] || { say "Under CI, a skip is a failure."; exit 1; }
  exit 0
fi
say "passed"
