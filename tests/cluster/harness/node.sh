# shellcheck shell=bash
# The node: containerd, kubelet, kube-proxy and DNS. Sourced by cluster.sh.

# ------------------------------------------------------------------- inside the namespaces

isolate_mounts() {
  # Paths that kubelet, containerd and CNI hard-code become the cluster's own. Images and etcd are
  # in memory (about 2 GB), where a slow disk can delay neither them nor `down`.
  mkdir -p "$DATA/etcd" "$LOGS/node"
  mount -t tmpfs tmpfs /var/lib
  mount -t tmpfs -o mode=700 tmpfs "$DATA/etcd"
  mount --bind "$LOGS/node" /var/log
  printf 'nameserver %s\nsearch svc.cluster.local cluster.local\noptions ndots:5\n' "$NODE_IP" >"$DATA/resolv.conf"
  mount --bind "$DATA/resolv.conf" /etc/resolv.conf
  mount -t tmpfs tmpfs /run

  # A fresh /sys shows this network namespace, and shows the cluster's cgroups as the roots.
  umount --recursive --lazy /sys
  mount -t sysfs -o ro sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  local controller _dir
  while read -r controller _dir; do
    mkdir "/sys/fs/cgroup/${controller#name=}"
    mount -t cgroup -o "${controller/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controller#name=}"
  done <"$DATA/cgroups"

  # kubelet would rewrite these machine-wide sysctls. Show it the values it wants instead.
  local setting
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" >"/run/sysctl-${setting//[\/=]/-}"
    mount --bind "/run/sysctl-${setting//[\/=]/-}" "/proc/sys/${setting%=*}"
  done
  mount --make-rshared / # among the cluster's own mounts only: unshare cut the tie to the host
}

setup_network() {
  hostname "$NODE"
  ip link set lo up
  # A fixed MAC address: otherwise the bridge's changes as pods come and go.
  ip link add cni0 address 02:00:0a:f4:00:01 type bridge
  ip address add "$NODE_IP/${POD_CIDR#*/}" dev cni0
  ip link set cni0 up
  ip route add "$SERVICE_CIDR" dev cni0 # no default route: all else is "unreachable" at once
  sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1 # per network namespace

  mkdir "$DATA/cni"
  cat >"$DATA/cni/10-pods.conflist" <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "$POD_CIDR", "gateway": "$NODE_IP"}}]}
JSON
}

import_image() { ctr --address "$CRI_SOCKET" --namespace k8s.io images import "$1"; }

start_containerd() {
  cat >"$DATA/containerd.toml" <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$PAUSE_IMAGE"
  restrict_oom_score_adj = true # lowering it needs CAP_SYS_RESOURCE, which root may lack
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
  conf_dir = "$DATA/cni"
TOML
  daemon containerd --config "$DATA/containerd.toml"

  # The pause image is one static binary, packed by hand as a docker-archive.
  local dir=$DATA/pause
  mkdir "$dir"
  tar -C /usr/bin -cf "$dir/layer.tar" catatonit
  cat >"$dir/config.json" <<JSON
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"Entrypoint": ["/catatonit", "-P"], "User": "65535:65535"},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$dir/layer.tar" | cut -c-64)"]}}
JSON
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$PAUSE_IMAGE\"], \"Layers\": [\"layer.tar\"]}]" \
    >"$dir/manifest.json"
  tar -C "$dir" -cf "$dir.tar" manifest.json config.json layer.tar
  wait_for containerd import_image "$dir.tar"
}

start_node() {
  identity kubelet "/O=system:nodes/CN=system:node:$NODE" "IP:$NODE_IP,DNS:$NODE"
  cat >"$DATA/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$CRI_SOCKET
authentication: {x509: {clientCAFile: "$PKI/ca.crt"}}
tlsCertFile: "$PKI/kubelet.crt"
tlsPrivateKeyFile: "$PKI/kubelet.key"
cgroupDriver: cgroupfs
clusterDNS: [$NODE_IP]
clusterDomain: cluster.local
resolvConf: ""
failSwapOn: false
oomScoreAdj: 0
volumePluginDir: /var/lib/kubelet/volumeplugins
# A collected image could never be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi, nodefs.available: 100Mi, imagefs.available: 100Mi}
YAML
  daemon kubelet --config "$DATA/kubelet.yaml" --kubeconfig "$DATA/kubelet.kubeconfig" --node-ip "$NODE_IP"

  # The zeros keep kube-proxy away from the machine-wide conntrack settings.
  identity kube-proxy /CN=system:kube-proxy
  daemon kube-proxy --kubeconfig "$DATA/kube-proxy.kubeconfig" --proxy-mode iptables \
    --cluster-cidr "$POD_CIDR" --oom-score-adj 0 --conntrack-max-per-core 0 \
    --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0

  # CoreDNS runs on the node, not in a pod. It has no upstream: outside names fail at once.
  cat >"$DATA/Corefile" <<COREFILE
.:53 {
  bind $NODE_IP
  errors
  kubernetes cluster.local in-addr.arpa {
    kubeconfig "$KUBECONFIG" test
  }
}
COREFILE
  daemon coredns -conf "$DATA/Corefile"
}

# There is no provisioner, so claims bind to these. A hostPath ignores fsGroup, hence the mode.
# They are far smaller than they say, so that a test can fill one. Each serves only one claim.
make_volumes() {
  local number
  for number in {1..6}; do
    mkdir -p "/var/lib/volumes/$number"
    mount -t tmpfs -o size=128m,mode=777 tmpfs "/var/lib/volumes/$number"
    kubectl create -f - <<YAML
apiVersion: v1
kind: PersistentVolume
metadata: {name: volume-$number}
spec:
  capacity: {storage: 100Gi}
  accessModes: [ReadWriteOnce]
  hostPath: {path: /var/lib/volumes/$number}
YAML
  done
}

node_is_schedulable() {
  kubectl wait --for=condition=Ready "node/$NODE" --timeout=0 &&
    [[ -z $(kubectl get node "$NODE" -o 'jsonpath={.spec.taints}') ]]
}

boot() {
  [[ $PPID == 1 && $(ip -o link | grep -vc ' lo:') == 0 ]] || die "_boot is only for 'up' to call"
  isolate_mounts
  setup_network
  start_containerd
  API_PORT=6443 ETCD_PORT=2379 PEER_PORT=2380
  start_control_plane --advertise-address "$NODE_IP" --allow-privileged
  start_node
  wait_for_controllers
  make_volumes
  wait_for "the node" node_is_schedulable
  wait_for kube-proxy kubectl --server "https://$API_SERVICE_IP" --request-timeout 1s get --raw /readyz
  touch "$DATA/ready"
  exec sleep infinity
}

# ------------------------------------------------------------------------ from the outside

# One new cgroup per hierarchy, below the caller's own, so the caller's limits still apply.
make_cgroups() {
  local name _id controller path parent
  name=testcluster-$(sha256sum <<<"$STATE" | cut -c-8)
  while IFS=: read -r _id controller path; do
    [[ -n $controller ]] || continue
    parent=/sys/fs/cgroup/${controller#name=}${path%/}
    echo "$controller $parent/$name" >>"$DATA/cgroups"
    mkdir -p "$parent/$name"
    # The weight of four processes, since tests time the cluster while others run beside it.
    [[ ! -e $parent/$name/cpu.shares ]] || echo 4096 >"$parent/$name/cpu.shares"
    if [[ $controller == cpuset ]]; then
      cat "$parent/cpuset.cpus" >"$parent/$name/cpuset.cpus"
      cat "$parent/cpuset.mems" >"$parent/$name/cpuset.mems"
    fi
  done </proc/self/cgroup
}

remove_cgroups() {
  local _controller dir
  while read -r _controller dir; do
    [[ ! -d $dir ]] || find "$dir" -depth -type d -delete || return 1
  done <"$DATA/cgroups"
}

up_full() {
  make_cgroups
  (
    while read -r _ dir; do echo "$BASHPID" >"$dir/cgroup.procs"; done <"$DATA/cgroups"
    exec env -i PATH="$PATH" HOME="$DATA" TESTCLUSTER_DIR="$STATE" TESTCLUSTER_TOOLS="$TOOLS" \
      setsid unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc \
      catatonit -- bash "$SELF" _boot
  ) </dev/null >"$LOGS/boot.log" 2>&1 &
  local launcher=$!
  disown
  record launcher "$launcher"
  until [[ -e $DATA/ready ]]; do # boot has its own time limits, and exits on any failure
    pid_of launcher >/dev/null || die "start failed: $(tail -n 5 "$LOGS/boot.log")"
    sleep 0.2
  done
  record init "$(pgrep -P "$launcher")"
}
