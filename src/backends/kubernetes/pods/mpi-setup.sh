# shellcheck shell=bash disable=SC2154
# Read by entry.sh in each pod of an MPI task, before the script. It puts mpirun.sh in the place of mpirun.

SPFLOW_MPI_DIR=$(mktemp -d) || exit
export SPFLOW_MPI_DIR PATH=/spflow/bin:$PATH

if [[ $_sp_spans ]]; then
  _sp_has_ssh() { PATH=$PATH:/usr/sbin type -P sshd ssh ssh-keygen >/dev/null; }
  if ! _sp_has_ssh && [[ $_sp_install ]] && type -P apt-get >/dev/null; then
    echo "spflow: installing OpenSSH"
    apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends openssh-server >/dev/null
  fi
  if ! _sp_has_ssh; then
    echo "spflow: MPI across pods needs OpenSSH's server and client in the image, or apt-get, root and ensure_sshd"
    exit 127
  fi
  (
    umask 077
    cd "$SPFLOW_MPI_DIR" && cat /spflow/key >key && ssh-keygen -y -f key >key.pub && echo "spflow $(<key.pub)" >known_hosts
  ) || exit
  ((EUID)) || mkdir -p /run/sshd
fi

compgen -e >"$SPFLOW_MPI_DIR/inherited"
# Functions still hold when the script puts its MPI first on the PATH.
mpirun() { /spflow/bin/mpirun "$@"; }
mpiexec() { /spflow/bin/mpiexec "$@"; }
export -f mpirun mpiexec
