# shellcheck shell=bash disable=SC2154,SC2317
# Runs one script in a container or on another machine, for only as long as spflow holds the other end of stdin.
# Needs bash 3.2. Both of the script's streams go to stdout; stderr says when it began and how it ended.
#
# Set before this: _sp_mark, which names the attempt, _sp_argv, _sp_grace, and perhaps _sp_instance, which all attempts of a task
# share, and _sp_contained, if the cgroup is the script's own. Stdin holds the command's variables, each ended by a NUL,
# then one more NUL, a long script or nothing, a NUL, and then an empty line every few seconds.

_sp_env=("SPFLOW_ATTEMPT=$_sp_mark")
while IFS= read -r -d '' _sp_variable || exit 1; [[ $_sp_variable ]]; do _sp_env+=("$_sp_variable"); done
IFS= read -r -d '' _sp_long || exit 1
exec 8<&0 9>&2 </dev/null 2>/dev/null
_sp_silence=60

_sp_say() { printf '%s %s\n' "$_sp_mark" "$*" >&9; }

# A process that has left the script's group still carries the mark.
_sp_marked() { grep -ls "SPFLOW_ATTEMPT=$_sp_mark" /proc/[0-9]*/environ; }

_sp_signal() {
  local file stat group
  kill "-$1" -- "-$_sp_pid"
  for file in $(_sp_marked); do
    read -r stat <"${file%environ}stat" && read -r _ _ group _ <<<"${stat##*) }" &&
      [[ $group != "$_sp_pid" ]] && kill "-$1" "${file//[!0-9]/}"
  done
}

# Where /proc can tell, an orphan that has ended and is yet to be reaped does not count.
_sp_any_left() {
  [[ ! $(_sp_marked) ]] || return 0
  kill -0 -- "-$_sp_pid" && { [[ ! -d /proc/self ]] || grep -qs ") [^Z] [0-9]* $_sp_pid " /proc/[0-9]*/stat; }
}

# Gives the script's processes so many seconds to end. Fails if some have not.
_sp_outwait() {
  _sp_any_left || return 0
  sleep "$1" >/dev/null 9>&- &
  local timer=$!
  while kill -0 "$timer" && _sp_any_left; do sleep 0.05; done
  kill -KILL "$timer"
  ! _sp_any_left
}

_sp_leave() {
  _sp_signal KILL
  kill -KILL "$_sp_listener"
  _sp_say "$@"
  exit "${2:-143}"
}

_sp_stop() {
  trap '' TERM HUP INT
  _sp_signal TERM
  _sp_outwait "$_sp_grace"
  _sp_leave stopped
}

# An attempt whose driver has died may not have noticed yet, or may be using its grace.
_sp_take_turn() {
  local told=''
  while grep -qs "SPFLOW_INSTANCE=$_sp_instance" /proc/[0-9]*/environ; do
    [[ $told ]] || echo "spflow: waiting for an earlier attempt's processes, which have SPFLOW_INSTANCE=$_sp_instance"
    told=1
    sleep 0.2
  done
  export SPFLOW_INSTANCE=$_sp_instance
}

# Job control gives the script a process group of its own.
set -m
(
  [[ ! $_sp_instance ]] || _sp_take_turn
  [[ ! $_sp_long ]] || exec 7< <(printf %s "$_sp_long")
  export "${_sp_env[@]}"
  exec "${_sp_argv[@]}"
) 2>&1 8<&- 9>&- &
_sp_pid=$!
set +m
trap _sp_stop TERM HUP INT
trap '' PIPE
(
  while read -r -t "$_sp_silence" _ <&8; do :; done
  kill -TERM $$
) >/dev/null 9>&- &
_sp_listener=$!
_sp_say began
wait "$_sp_pid"
_sp_status=$?
trap '' TERM HUP INT
# The reader of a >(...) is still at work when the script exits.
_sp_outwait 2 || echo 'spflow: killed what was still running 2 s after the script ended'
((!_sp_status)) || [[ ! $_sp_contained ]] ||
  ! grep -qs '^oom_kill [1-9]' /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control || _sp_say starved
_sp_leave ended "$_sp_status"
