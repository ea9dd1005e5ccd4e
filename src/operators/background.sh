# shellcheck shell=bash disable=SC2154,SC2317,SC2013,SC2015
# Finds, waits for and ends what a script has left running. Needs bash 3.2.
#
# An attempt's processes are known by their group, _sp_pid, or by their limit on file locks, _sp_tag. Linux shows that
# limit to all but does not enforce it, and it outlasts setsid, env -i and closed descriptors.
#
# Slurm may repeat a TERM, which kills any program that this shell has started. Such an end must not pass for an answer.
#
# Set before _sp_settle: _sp_products, _sp_log, _sp_note (a file for the driver), _sp_patience (seconds), _sp_lenient
# (a kill is no failure), _sp_grace, and _sp_stopped, which a trap may set.

_sp_take_tag() { [[ ! $_sp_tag ]] || ulimit -S -x "$_sp_tag"; } 2>/dev/null

# False for a process that only waits to be reaped. Sets _sp_group.
_sp_is_alive() {
  local stat=''
  read -r -d '' stat <"/proc/$1/stat"
  # shellcheck disable=SC2086
  set -- ${stat##*) }
  _sp_group=$3
  (($#)) && [[ $1 != [ZX] || ${18} -gt 1 ]]
}

# Whether a process newer than pid $1 has the tag (_sp_newer), or else that this cannot be told. It starts no program.
# One that forks and ends behind the search leaves a newer child, so the search goes on until there is no newer pid.
_sp_may_have_newer() {
  local pid=$1 last limits
  _sp_newer=''
  while read -r last </proc/sys/kernel/ns_last_pid && ((last >= pid && last - $1 < 400)); do
    ((pid < last)) || return 1
    while ((pid++ < last)); do
      [[ -e /proc/$pid ]] || continue
      read -r -d '' limits <"/proc/$pid/limits"
      [[ $limits == *" $_sp_tag "* ]] && _sp_is_alive "$pid" && _sp_newer=$pid && return 0
    done
    pid=$last
  done
  return 0
}

# Sets _sp_left to the attempt's processes, and fails if there is none.
_sp_find_left() {
  local file files pid before
  if [[ $_sp_is_worker ]] && _sp_search_nearby; then return $((${#_sp_left[@]} == 0)); fi
  for _ in {1..10}; do
    _sp_left=() before=''
    read -r before </proc/sys/kernel/ns_last_pid
    until files=$(grep -lsE "^Max file locks +${_sp_tag:-none} |\) . [0-9]+ $_sp_pid " /proc/[0-9]*/limits /proc/[0-9]*/stat </dev/null); do
      (($? == 143)) || break
    done
    for file in $files; do
      pid=${file//[!0-9]/}
      [[ " ${_sp_left[*]} " != *" $pid "* ]] && _sp_is_alive "$pid" && kill -0 "$pid" && _sp_left+=("$pid")
    done
    ((${#_sp_left[@]} == 0)) || return 0
    [[ $before && $_sp_tag ]] && _sp_may_have_newer "$before" || break
    [[ $_sp_newer ]] && kill -0 "$_sp_newer" && _sp_left=("$_sp_newer") && return 0
    [[ ! $_sp_newer || -e /proc/$_sp_newer ]] || return 0
  done
  [[ ! -d /proc/self ]] && kill -0 -- "-$_sp_pid"
}

# The group is signalled as one, so that none of it hears a signal twice.
_sp_signal_left() {
  local pid
  kill "-$1" -- "-$_sp_pid"
  for pid in "${_sp_left[@]}"; do _sp_is_alive "$pid" && [[ $_sp_group != "$_sp_pid" ]] && kill "-$1" "$pid"; done
}

# Returns once all are dead. They get KILL when the grace is over.
_sp_end_left() {
  local last=$((SECONDS + _sp_grace))
  while _sp_find_left; do
    ((_sp_grace && SECONDS <= last)) || _sp_signal_left KILL
    sleep 0.05
  done
}

# Sets _sp_names to programs and pids. Arguments are left out, since they may be secret.
_sp_name_left() {
  local pid name
  _sp_names=''
  for pid in "${_sp_left[@]:0:5}"; do
    read -r name <"/proc/$pid/comm" && _sp_names+="${_sp_names:+, }$name (pid $pid)"
  done
  ((${#_sp_left[@]} <= 5)) || _sp_names+=" and $((${#_sp_left[@]} - 5)) more"
  : "${_sp_names:=a process}"
}

# Whether one of them has a product open for writing, or a product has changed since the last call.
_sp_is_writing() {
  ((${#_sp_products[@]})) || return 1
  local pid line path before=$_sp_stamps log paths=()
  _sp_stamps=-$(stat -L -c '%y %s' -- "${_sp_products[@]}")
  [[ ! $before || $before == "$_sp_stamps" ]] || return 0
  for path in "${_sp_products[@]}"; do [[ -e $path ]] && paths+=("$(readlink -f -- "$path")"); done
  log=$(readlink -f -- "$_sp_log")
  while IFS= read -r line; do
    [[ $line == l?w* && $line != *" -> $log" ]] || continue
    for path in "${paths[@]}"; do [[ $line != *" -> $path" && $line != *" -> $path/"* ]] || return 0; done
  done <<<"$(for pid in "${_sp_left[@]}"; do QUOTING_STYLE=literal ls -ln "/proc/$pid/fd/"; done)"
  return 1
}

# Call when the script has ended with status $1, and define _sp_tell to add a line to its log. Returns once nothing of
# it is left, and fails if a script that had succeeded no longer has.
_sp_settle() {
  _sp_find_left || return 0
  local patience=$_sp_patience began=$SECONDS busy=$SECONDS looked=-1 rounds=0 told=''
  _sp_stamps=''
  # After a failure there is only time for a tee to finish the log.
  (($1 == 0)) || patience=1
  while ((!_sp_stopped)); do
    if ((rounds++ < 20)); then sleep 0.02; else _sp_only_orphans=1; sleep 0.25; fi
    _sp_find_left || return 0
    (($1 == 0 && looked != SECONDS)) && looked=$SECONDS && _sp_is_writing && busy=$SECONDS
    ((SECONDS - busy <= patience)) || break
    [[ ! $told ]] && ((SECONDS - began > 2)) && told=1 && _sp_name_left || continue
    _sp_tell "spflow: the script has ended; waiting for $_sp_names"
    (($1)) || echo "waiting $_sp_names" >>"$_sp_note"
  done
  if ((_sp_stopped)); then
    [[ $_sp_sent ]] || { _sp_sent=TERM; _sp_signal_left TERM; }
    _sp_end_left
    return 0
  fi
  _sp_name_left
  _sp_signal_left TERM
  _sp_end_left
  (($1 == 0)) || return 0
  _sp_tell "spflow: killed $_sp_names, which the script had left running"
  [[ $_sp_lenient ]] || ! { echo "killed $_sp_names" >>"$_sp_note" || :; }
}
