#!/usr/bin/env bash
# shellcheck disable=SC2154,SC1091
# Stands in for mpirun in every pod of an MPI task. A worker that gets here has done its setup, and starts to serve
# ranks. The leader waits until each does, and then runs the real mpirun. Under the name spflow-ssh it is their ssh.
. /spflow/settings
dir=$SPFLOW_MPI_DIR

if [[ ${0##*/} == spflow-ssh ]]; then
  exec ssh -F /dev/null -p "$_sp_port" -i "$dir/key" -o IdentitiesOnly=yes -o BatchMode=yes -o ConnectTimeout=10 \
    -o HostKeyAlias=spflow -o UserKnownHostsFile="$dir/known_hosts" -o StrictHostKeyChecking=yes -o CheckHostIP=no "$@"
fi

if ! real=$(PATH=${PATH//\/spflow\/bin:/} type -P "${0##*/}"); then
  echo "spflow: the image has no ${0##*/} on its PATH" >&2
  exit 127
fi
case $1 in -V | -h | --version | --help) exec "$real" "$@" ;; esac
: >>"$dir/reached"

if [[ $SPFLOW_ROLE == worker ]]; then
  # sshd starts a command with a bare environment, so each is given this pod's again.
  # shellcheck disable=SC2016
  { export -p; printf 'cd %q\n' "$PWD"; echo 'eval "$SSH_ORIGINAL_COMMAND"'; } >"$dir/session"
  exec "$(PATH=$PATH:/usr/sbin type -P sshd)" -D -e -f /dev/null -p "$_sp_port" -h "$dir/key" -o PidFile=none \
    -o LogLevel=FATAL -o AuthorizedKeysFile="$dir/key.pub" -o AuthenticationMethods=publickey -o StrictModes=no \
    -o MaxStartups=1000 -o ForceCommand="$BASH $dir/session"
fi

hostfile=/etc/mpi/hostfile
if [[ ! $_sp_job ]]; then
  hostfile=$dir/hostfile
  [[ $_sp_mpi == OpenMPI ]] && separator=' slots=' || separator=:
  printf "%s$separator$_sp_slots\n" "${_sp_addresses[@]}" >"$hostfile"
fi
while IFS=' :' read -r host _; do
  # The leader's own pod runs no sshd.
  [[ $host != "${_sp_addresses[0]}" && $host != *-launcher.* ]] || continue
  until said=$(/spflow/bin/spflow-ssh -n "$host" true 2>&1); do
    if ((SECONDS >= _sp_patience)); then
      echo "spflow: the worker $host has not reached its mpirun within $_sp_patience s: $said" >&2
      exit 1
    fi
    sleep 0.5
  done
done <"$hostfile"

if [[ $_sp_mpi != OpenMPI ]]; then
  # Hydra gives every rank the launcher's whole environment by itself.
  export {,I_MPI_}HYDRA_HOST_FILE="$hostfile" HYDRA_LAUNCHER=ssh I_MPI_HYDRA_BOOTSTRAP=ssh
  export {HYDRA_LAUNCHER_EXEC,I_MPI_HYDRA_BOOTSTRAP_EXEC}=/spflow/bin/spflow-ssh
  exec "$real" "$@"
fi

inherited=$'\n'$(<"$dir/inherited")$'\n'
options=()
for name in $(compgen -e); do
  case $name in
    SFLOW_TASK_NODE_* | SFLOW_TASK_PROCESS_ID | SFLOW_PRIMARY_IFACE | OLDPWD) continue ;;
    PATH | LD_LIBRARY_PATH | OMP_NUM_THREADS) wanted=1 ;;
    *) [[ $inherited == *$'\n'$name$'\n'* ]] && wanted= || wanted=1 ;;
  esac
  for prefix in "${_sp_prefixes[@]}"; do [[ $name != "$prefix"* ]] || wanted=1; done
  [[ ! $wanted ]] || options+=(-x "$name")
done
if ((_sp_slots > 1)) && [[ " $* " != *\ -?(-)@(bind-to|map-by|cpu-set|rankfile)[\ =]* ]]; then
  if [[ $_sp_bind == numa ]]; then
    options+=(--map-by numa --bind-to numa)
  elif [[ $_sp_bind == core ]]; then
    # Open MPI counts whole cores, and nproc counts threads, unless OMP_NUM_THREADS misleads it.
    threads=$(lscpu 2>/dev/null | sed -n 's/^Thread(s) per core: *//p')
    each=$(($(unset OMP_NUM_THREADS OMP_THREAD_LIMIT; nproc) / ${threads:-1} / _sp_slots))
    ((_sp_cores == 0 || each <= _sp_cores)) || each=$_sp_cores
    ((each == 0)) || options+=(--map-by "ppr:$_sp_slots:node:PE=$each" --bind-to core)
  fi
fi
# As defaults, these give way to a hostfile that the script names. Open MPI 5 reads those of PRRTE.
export {OMPI_MCA_orte,PRTE_MCA_prte}_default_hostfile="$hostfile" {OMPI_MCA_plm_rsh,PRTE_MCA_plm_ssh}_agent=/spflow/bin/spflow-ssh
# Called by its path, mpirun would take that for a --prefix.
exec -a "${0##*/}" "$real" "${options[@]}" "$@"
