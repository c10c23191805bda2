#!/usr/bin/env bash
# Builds images with no registry and no Docker engine (Debian's buildah; needs root).
#
#   image.sh install                          fetch buildah
#   image.sh base                             make the base image, unless it is there
#   image.sh build NAME:TAG [ARGS...] DIR     as `docker build --tag NAME:TAG ARGS... DIR`
#   image.sh save NAME:TAG OUT.tar            as `docker save`, for `cluster.sh load`
#
# TESTCLUSTER_IMAGES: where buildah keeps its layers (default ~/.cache/testcluster/images).
set -euo pipefail

STORE=${TESTCLUSTER_IMAGES:-${XDG_CACHE_HOME:-$HOME/.cache}/testcluster/images}
BASE=python:3.11-slim
CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt

# chroot isolation needs no cgroups and sets up no bridge or firewall rule on the host.
export BUILDAH_ISOLATION=chroot

# A private mount namespace keeps buildah's overlay mounts off the host.
in_store() {
  unshare --mount buildah --root "$STORE/root" --runroot "$STORE/run" --storage-driver overlay "$@"
}

# Debian 12 with `python` and `pip` on PATH stands in for the base, which only a registry has.
cmd_base() {
  mkdir -p "$STORE"
  ! in_store inspect --type image "$BASE" &>/dev/null || return 0
  local context=$STORE/base-context
  rm -rf "$context" && mkdir -p "$context"
  unshare --mount mmdebstrap --quiet --mode=root --variant=apt --dpkgopt=force-unsafe-io \
    --include=python3,python3-venv,ca-certificates bookworm "$context/rootfs.tar"
  cat >"$context/Dockerfile" <<DOCKERFILE
FROM scratch
ADD rootfs.tar /
ENV PATH=/opt/venv/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 PIP_CERT=$CA_BUNDLE
RUN python3 -m venv /opt/venv
DOCKERFILE
  in_store bud --quiet --network host --pull-never --tag "$BASE" "$context"
  rm -rf "$context"
}

cmd_install() {
  ! type buildah mmdebstrap &>/dev/null || return 0
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq -o DPkg::Lock::Timeout=600 \
    --no-install-recommends buildah mmdebstrap
}

# The build downloads as the host does: it is lent the host's CA bundle and model hub settings.
cmd_build() {
  local lent=(--volume "${SSL_CERT_FILE:-$CA_BUNDLE}:$CA_BUNDLE:ro" --env "SSL_CERT_FILE=$CA_BUNDLE")
  local name
  for name in "${!HF_HUB_@}" ${HF_ENDPOINT:+HF_ENDPOINT}; do
    [[ $name == *CACHE || $name == *TOKEN || $name == *OFFLINE ]] || lent+=(--env "$name=${!name}")
  done
  in_store bud --quiet --network host --pull-never --layers "${lent[@]}" --tag "$@"
}

# docker-archive is uncompressed (fast) and keeps the name as a pod spec spells it.
cmd_save() {
  rm -f "$2"
  in_store push --quiet "$1" "docker-archive:$2:$1"
}

case ${1:-} in
  install | base | build | save) "cmd_$1" "${@:2}" ;;
  *) sed -n '2,/^set /{/^#/s/^# \{0,1\}//p}' "$0" >&2; exit 2 ;;
esac
