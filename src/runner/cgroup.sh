# shellcheck shell=bash disable=SC2154
# What the kernel has counted for a runner's Slurm step, where the site gives each step a cgroup. Samples miss a short
# peak of memory, and a shell's own CPU times miss the processes that it did not wait for.

_sp_peak_file='' _sp_kills_file='' _sp_cpu_file='' _sp_stat_file=''
if [[ ${SLURM_JOB_ID-} ]]; then
  while IFS=: read -r _ _sp_controllers _sp_path; do
    [[ $_sp_path == */step_* ]] || continue
    # On a node that is itself a container, the upper part of the path is not mounted.
    while [[ $_sp_path == /*/*step_* && ! -d /sys/fs/cgroup/$_sp_controllers$_sp_path ]]; do _sp_path=/${_sp_path#/*/}; done
    _sp_path=/sys/fs/cgroup/$_sp_controllers$_sp_path
    if [[ -r $_sp_path/memory.events ]]; then
      _sp_peak_file=$_sp_path/memory.peak _sp_kills_file=$_sp_path/memory.events
    elif [[ -r $_sp_path/memory.oom_control ]]; then
      _sp_peak_file=$_sp_path/memory.max_usage_in_bytes _sp_kills_file=$_sp_path/memory.oom_control
    fi
    [[ ! -r $_sp_path/memory.stat ]] || _sp_stat_file=$_sp_path/memory.stat
    [[ ! -r $_sp_path/cpuacct.usage ]] || _sp_cpu_file=$_sp_path/cpuacct.usage
    [[ $_sp_controllers || ! -r $_sp_path/cpu.stat ]] || _sp_cpu_file=$_sp_path/cpu.stat
  done </proc/self/cgroup
fi 2>/dev/null

# Sets _sp_counted to the step's peak bytes, its microseconds of CPU, and its processes that were killed for memory.
_sp_read_cgroup() {
  local peak='' cpu='' kills=''
  read -r peak <"$_sp_peak_file"
  read -r cpu <"$_sp_cpu_file"
  if [[ $cpu == usage_usec* ]]; then cpu=${cpu#* }; else cpu=$((cpu / 1000)); fi
  read -r -d '' kills <"$_sp_kills_file"
  _sp_counted=("${peak:-0}" "$cpu" 0)
  [[ ! $kills =~ oom_kill\ ([0-9]+) ]] || _sp_counted[2]=${BASH_REMATCH[1]}
}

_sp_begin_count() {
  [[ ! $_sp_kills_file ]] || _sp_read_cgroup
}

# Succeeds if the kernel has killed a process for memory meanwhile, which Slurm says only when the step ends.
# The peak is that of all the step's tasks so far, so it is this one's only if it has risen. It includes the cache of
# files, which the kernel would give up under a smaller limit.
_sp_end_count() {
  [[ $_sp_kills_file ]] || return 1
  local before=("${_sp_counted[@]}") peak=0 name bytes
  _sp_read_cgroup
  if ((_sp_counted[0] > before[0])); then
    peak=${_sp_counted[0]}
    while read -r name bytes; do
      case $name in
        file | total_cache | slab_reclaimable) ((peak -= bytes)) ;;
        shmem | total_shmem) ((peak += bytes)) ;;
      esac
    done <"$_sp_stat_file"
  fi
  _sp_say counted "$_sp_id" "$peak" "$((_sp_counted[1] - before[1]))" "$((_sp_counted[2] - before[2]))"
  ((_sp_counted[2] > before[2]))
}
