#!/usr/bin/env bash
# A real single-node Kubernetes cluster for tests, with no Docker engine and no registry.
#
#   cluster.sh possible                   succeed if this machine can run the node
#   cluster.sh install                    fetch the programs (conda-forge; as root, Debian too)
#   cluster.sh up                         control plane + kubelet + kube-proxy + DNS (needs root)
#   cluster.sh up --control-plane-only    on plain loopback, no root; pods never start
#   cluster.sh run CMD...                 run CMD in the cluster's network, KUBECONFIG set
#   cluster.sh load IMAGE.tar             import a docker-archive or OCI image tarball
#   cluster.sh down                       stop it and delete its data (logs are kept)
#
# TESTCLUSTER_DIR    state and logs (default /tmp/testcluster-UID); one cluster per directory
# TESTCLUSTER_TOOLS  the conda-forge programs (default ~/.cache/testcluster/tools)
#
# The full cluster lives in its own network, mount, PID, UTS, IPC and cgroup namespaces. Its
# network has no link to the host's, so no packet can leave it. Ending its PID 1 ends every
# daemon and container, and the kernel then drops every mount and the namespaces.
set -euo pipefail

SELF=$(realpath "$0")
STATE=$(realpath -m "${TESTCLUSTER_DIR:-/tmp/testcluster-$EUID}")
TOOLS=$(realpath -m "${TESTCLUSTER_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/testcluster/tools}")
DATA=$STATE/data # all that `down` deletes
LOGS=$STATE/logs
PKI=$DATA/pki

K8S=1.34.3
CONDA_PACKAGES=("kubernetes-server=$K8S" "kubernetes-node=$K8S" "kubernetes-client=$K8S"
  kubernetes-helm=4.2.0 etcd=3.4.16 coredns=1.8.4)
DEBIAN_PACKAGES=(containerd runc containernetworking-plugins iptables conntrack iproute2 procps
  catatonit)

NODE=testnode
NODE_IP=10.244.0.1 # the pod bridge's own address
POD_CIDR=10.244.0.0/24
SERVICE_CIDR=10.96.0.0/16
API_SERVICE_IP=10.96.0.1
CRI_SOCKET=/run/containerd/containerd.sock # in the cluster's private /run
PAUSE_IMAGE=localhost/pause:1

export PATH=$TOOLS/bin:$PATH:/usr/sbin:/sbin
export KUBECONFIG=$DATA/admin.kubeconfig KUBECACHEDIR=$DATA/kubectl-cache

# shellcheck source-path=SCRIPTDIR
{
  source "${SELF%/*}/processes.sh"
  source "${SELF%/*}/control-plane.sh"
  source "${SELF%/*}/node.sh"
}

cmd_possible() {
  [[ $EUID == 0 && -d /sys/fs/cgroup/memory ]] && command -v apt-get >/dev/null &&
    { [[ -e $TOOLS/.installed ]] || command -v micromamba >/dev/null; } &&
    unshare --net --mount --pid --fork true 2>/dev/null
}

cmd_install() {
  if [[ $(cat "$TOOLS/.installed" 2>/dev/null) != "${CONDA_PACKAGES[*]}" ]]; then
    command -v micromamba >/dev/null || die "micromamba is needed to install Kubernetes"
    micromamba create -y -q -p "$TOOLS" --override-channels -c conda-forge "${CONDA_PACKAGES[@]}"
    echo "${CONDA_PACKAGES[*]}" >"$TOOLS/.installed"
  fi
  if [[ $EUID != 0 ]]; then
    say "not root: installed only what 'up --control-plane-only' needs"
  elif [[ $(dpkg-query -W -f '${db:Status-Status}\n' "${DEBIAN_PACKAGES[@]}" 2>&1 | sort -u) != installed ]]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq -o DPkg::Lock::Timeout=600 \
      --no-install-recommends "${DEBIAN_PACKAGES[@]}"
  fi
}

cmd_up() {
  local want
  case $* in
    '') want=full ;;
    --control-plane-only) want=control-plane-only ;;
    *) usage ;;
  esac
  if is_up; then
    [[ $(mode) == "$want" ]] || die "already up as '$(mode)'; run 'down' first"
    say "already up"
    return
  fi
  [[ -e $TOOLS/.installed ]] || die "run 'install' first"
  if [[ $want == full ]]; then
    [[ $EUID == 0 ]] || die "a node needs root; try 'up --control-plane-only'"
    [[ -d /sys/fs/cgroup/memory ]] || die "the node is written for cgroup v1; try 'up --control-plane-only'"
    local dir
    for dir in "$STATE" "$TOOLS" "$SELF"; do
      [[ ! $dir =~ ^/(run|var/lib|var/log)/ ]] || die "$dir would be hidden by the cluster's own mounts"
    done
  fi
  if [[ ! -e $STATE/.testcluster ]]; then
    [[ -z $(ls -A "$STATE" 2>/dev/null) ]] || die "$STATE is not empty and is not a cluster's directory"
    mkdir -p "$STATE" && touch "$STATE/.testcluster"
  fi

  cmd_down # whatever a crashed or interrupted run left
  rm -rf "$LOGS"
  mkdir -m 700 "$DATA"
  mkdir "$LOGS" "$PKI" "$DATA/pids"
  echo "$want" >"$DATA/mode"
  trap cmd_down EXIT
  if [[ $want == full ]]; then up_full; else up_control_plane_only; fi
  trap - EXIT
  say "up ($want) in ${SECONDS}s; logs are in $LOGS"
}

cmd_run() {
  (($#)) || usage
  is_up || die "the cluster is not up"
  [[ $(mode) == full ]] || exec "$@"
  # CMD sees the host's files and processes, but the cluster's network and DNS.
  # shellcheck disable=SC2016
  exec nsenter --target "$(pid_of init)" --net -- unshare --mount \
    sh -c 'mount --bind "$0" /etc/resolv.conf && exec "$@"' "$DATA/resolv.conf" "$@"
}

cmd_load() {
  [[ $# == 1 ]] || usage
  [[ -f $1 ]] || die "no such file: $1"
  is_up && [[ $(mode) == full ]] || die "no node is up"
  nsenter --target "$(pid_of init)" --net --mount --pid -- \
    ctr --address "$CRI_SOCKET" --namespace k8s.io images import - <"$1"
}

cmd_down() {
  [[ -e $STATE/.testcluster && -d $DATA ]] || return 0
  local name
  for name in init launcher kube-scheduler kube-controller-manager kube-apiserver etcd; do
    stop "$name"
  done
  # A cgroup can be removed only once it is empty, so this also proves that nothing survived.
  [[ ! -f $DATA/cgroups ]] || wait_for "the cluster's cgroups to empty" remove_cgroups
  rm -rf --one-file-system "$DATA"
}

usage() { sed -n '2,/^set /{/^#/s/^# \{0,1\}//p}' "$SELF" >&2; exit 2; }

case ${1:-} in
  possible | install | up | run | load | down) "cmd_$1" "${@:2}" ;;
  _boot) boot ;;
  *) usage ;;
esac
