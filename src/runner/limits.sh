# shellcheck shell=bash disable=SC2154
# Holds a runner's tasks to their memory, and warns them of the end of their time. It comes before runner.sh.

declare -a _sp_warn_at _sp_warn_with

# Kills the task in slot $1, whose processes are in _sp_tree, if they hold more than $2 kB. As under a cgroup, pages
# that they share count once, and cached files not at all.
_sp_enforce() {
  local pid text total=0 shared='Pss_Anon: +([0-9]+) kB.*Pss_Shmem: +([0-9]+) kB'
  local whole='RssAnon:[[:space:]]+([0-9]+) kB.*RssShmem:[[:space:]]+([0-9]+) kB'
  for pid in "${_sp_tree[@]:1}"; do
    text=''
    read -r -d '' text <"/proc/$pid/smaps_rollup"
    [[ $text =~ $shared ]] || { read -r -d '' text <"/proc/$pid/status"; [[ $text =~ $whole ]]; } || continue
    ((total += BASH_REMATCH[1] + BASH_REMATCH[2]))
  done
  ((total > $2)) || return 0
  _sp_say over "${_sp_ids[$1]}"
  kill -USR2 "${_sp_workers[$1]}"
}

# SLOT SIGNAL: warns the task now. SLOT SIGNAL BEFORE TIMEOUT: so many seconds before this batch job ends, though not in
# the first half of the time that is left, and not at all if the task's timeout comes first.
_sp_plan_warning() {
  local now left
  _sp_warn_with[$1]=$2 _sp_warn_at[$1]=0
  if [[ $3 ]]; then
    unset '_sp_warn_at[$1]'
    : "${_sp_job_end:=${SLURM_JOB_END_TIME:-$(SLURM_TIME_FORMAT=%s squeue -h -j "$SLURM_JOB_ID" -o %e </dev/null)}}"
    [[ $_sp_job_end =~ ^[0-9]+$ ]] || return 0
    printf -v now '%(%s)T' -1
    left=$((_sp_job_end - now))
    (($4 == 0 || $4 > left)) && _sp_warn_at[$1]=$((SECONDS + left - ($3 < left / 2 ? $3 : left / 2)))
  fi
  _sp_give_warnings
}

# It is on record before the signal is sent, so that no exit in answer to it can pass for a success.
_sp_give_warnings() {
  local slot
  for slot in "${!_sp_warn_at[@]}"; do
    ((SECONDS >= _sp_warn_at[slot])) || continue
    unset '_sp_warn_at[slot]'
    _sp_say warned "${_sp_ids[slot]}"
    _sp_descend "${_sp_workers[slot]}"
    _sp_signal_handlers "${_sp_warn_with[slot]}" "${_sp_tree[@]:1}"
  done
}
