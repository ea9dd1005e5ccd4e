# shellcheck shell=bash disable=SC2154,SC1091
# The first process of a task's container. Its exit code, as the kubelet records it, is the task's.
exec 2>&1
_sp_spans=
. /spflow/settings

for _sp_at in "${!_sp_nodes[@]}"; do
  [[ ${_sp_nodes[_sp_at]} != "$SFLOW_TASK_NODE_NAME" ]] || export SFLOW_TASK_NODE_INDEX=$_sp_at SFLOW_TASK_PROCESS_ID=$_sp_at
done
export SFLOW_TASK_NUM_NODES=${#_sp_nodes[@]} SFLOW_TASK_NUM_PROCESSES=${#_sp_nodes[@]}
[[ ! $_sp_folder ]] || mkdir -p -- "$_sp_folder" || exit

while read -r _sp_card _sp_destination _; do
  [[ $_sp_destination != 00000000 ]] || export SFLOW_PRIMARY_IFACE=${SFLOW_PRIMARY_IFACE:-$_sp_card}
done </proc/net/route
# Left to choose, NCCL and Gloo may take a link-local card that no other node can reach.
if [[ $_sp_fabric && $SFLOW_PRIMARY_IFACE ]]; then
  export NCCL_SOCKET_IFNAME=${NCCL_SOCKET_IFNAME-$SFLOW_PRIMARY_IFACE} GLOO_SOCKET_IFNAME=${GLOO_SOCKET_IFNAME-$SFLOW_PRIMARY_IFACE}
fi
[[ ! $_sp_gib ]] || . /usr/local/gib/scripts/set_nccl_env.sh
[[ ! $_sp_mpi ]] || . /spflow/mpi-setup

# A first process hears only the signals that it traps. Job control gives the script a group to pass them on to.
_sp_stopped=0
trap '_sp_stopped=143 _sp_woken=1; kill -TERM -- "-$_sp_pid"' TERM
exec 2>/dev/null
set -m
# shellcheck disable=SC2016
"${_sp_through[@]}" "$BASH" "${_sp_options[@]}" -c 'eval "$(</spflow/script)"' "$_sp_name" </dev/null 2>&1 &
_sp_pid=$!
set +m
while _sp_woken=0; wait "$_sp_pid"; _sp_status=$?; ((_sp_woken)) && kill -0 "$_sp_pid"; do :; done
# What the script started gets the rest of the grace period too.
while ((_sp_stopped)) && kill -0 -- "-$_sp_pid"; do sleep 0.05; done
# An mpirun that got past the stand-in has run a job of its own in each pod, which is no success.
if [[ $_sp_spans && ! -e $SPFLOW_MPI_DIR/reached ]] && ((!_sp_status && !_sp_stopped)); then
  echo "spflow: the script ended without reaching spflow's mpirun, so its pods were never joined. Call mpirun by name." \
    "After exec, timeout or the like, /spflow/bin must come first on the PATH. Without MPI, use a k8s operator."
  _sp_status=1
fi
# Soon after the exit, containerd drops the output that it has yet to read. It can be three pipes' worth behind.
for ((_sp_lag = 0; _sp_lag < 100; _sp_lag++)); do
  read -r -t 0 <"/proc/$$/fd/1" || break
  sleep 0.05
done
printf '\036end of output\n'
for ((_sp_lag *= 3; _sp_lag > 0; _sp_lag--)); do sleep 0.05; done
# A script that exits 0 when it is told to stop has still not finished its work.
exit $((_sp_status ? _sp_status : _sp_stopped))
