# shellcheck shell=bash disable=SC2154,SC2317
# Gives a script TERM once and KILL after its grace, whichever processes Slurm's own signal reaches. Needs background.sh.
#
# Slurm's tracker decides who gets a step's TERM. With "cgroup" it is only the first process, with "pgid" that one's
# group, and with "linuxproc" all its descendants, children first. A second TERM would kill whatever a script has begun in
# answer to the first, so a witness that does nothing, in a group of its own, shows whether the script has had one.
# With the last two, KILL may miss the script as well, so a guard outside their reach ends what a killed shell leaves.

_sp_pid='' _sp_timer='' _sp_witness='' _sp_guard='' _sp_said=''

# Sets _sp_tree to all that descends from a process, whatever group or session it has moved to.
_sp_descend() {
  local at file children
  _sp_tree=("$1")
  for ((at = 0; at < ${#_sp_tree[@]}; at++)); do
    for file in /proc/"${_sp_tree[at]}"/task/*/children; do
      children=()
      read -ra children <"$file"
      _sp_tree+=("${children[@]}")
    done
  done
} 2>/dev/null

# In a trap, a bare "return" would give the status from before the trap.
_sp_any_alive() {
  local pid stat
  for pid; do
    read -r stat <"/proc/$pid/stat" && [[ ${stat##*) } != Z* ]] && return 0
  done
  return 1
} 2>/dev/null

_sp_signal_task() {
  _sp_stopped=1
  [[ $_sp_pid && $1 != "$_sp_sent" && $_sp_sent != KILL ]] || return 1
  _sp_sent=$1
  _sp_descend "$_sp_pid"
  _sp_doomed+=("${_sp_tree[@]}")
  [[ ! $_sp_tag ]] || ! _sp_find_left || _sp_doomed+=("${_sp_left[@]}")
  local pid
  local -A once=()
  for pid in "${_sp_doomed[@]}"; do once[$pid]=1; done
  _sp_left=("${!once[@]}")
  _sp_signal_left "$1"
}

# Sends signal $1 to those of the other arguments that catch it or wait for it. Any other process would die of it, and
# take down the program that is saving its state. Apptainer would only pass it on, a second time.
_sp_signal_handlers() {
  local signal=$1 bit pid text masks='SigBlk:.[0-9a-f]{8}([0-9a-f]{8}).*SigCgt:.[0-9a-f]{8}([0-9a-f]{8})'
  bit=$((1 << ($(kill -l "$signal") - 1)))
  for pid in "${@:2}"; do
    text=''
    read -r -d '' text <"/proc/$pid/status"
    [[ $text != Name:?starter* && $text =~ $masks ]] && (((16#${BASH_REMATCH[1]} | 16#${BASH_REMATCH[2]}) & bit)) &&
      kill "-$signal" "$pid"
  done
} 2>/dev/null

# The caller traps ALRM with "_sp_signal_task KILL". Until _sp_sent is TERM, it is open whether Slurm has sent that.
_sp_begin_grace() {
  _sp_woken=1 _sp_stopped=1
  [[ $_sp_pid ]] || return 1
  [[ ! $_sp_timer ]] || return 0
  local left shell=$BASHPID
  _sp_timer=none _sp_sent=${_sp_sent:-$1}
  set -m
  {
    trap '' TERM
    _sp_close_pipes
    exec 3<> <(:)
    for ((left = _sp_grace; left > 0; left--)); do read -r -t 1 _ <&3; kill -0 "$shell" || exit; done
    kill -ALRM "$shell"
  } </dev/null >/dev/null 2>&1 3>&- 4>&- &
  _sp_timer=$!
  disown
}

# Stops the script. "_sp_begin_grace heard" must come first if this shell has had TERM itself.
_sp_stop() {
  _sp_begin_grace '' || return 1
  # 15 is TERM. Asking "kill -l" would take a subshell, which a second TERM could kill.
  if [[ $_sp_sent == heard && ! $_sp_only_orphans ]] && _sp_was_witnessed 15; then _sp_sent=TERM; fi
  _sp_signal_task TERM
}

# Sets _sp_status. A signal ends a wait early, with a status that is not the script's.
_sp_wait() {
  while _sp_woken=0; wait "$_sp_pid"; _sp_status=$?; ((_sp_woken)) && kill -0 "$_sp_pid"; do :; done
}

# Call before each script, and once nothing of it is left.
_sp_end_grace() {
  _sp_pid=''
  [[ ! $_sp_timer ]] || kill -KILL -- "-$_sp_timer"
  _sp_timer='' _sp_sent='' _sp_only_orphans='' _sp_doomed=()
}

# The witness dies of any signal but those given. It takes no program, and ends soon after this shell.
_sp_start_witness() {
  set -m
  {
    (($# == 0)) || trap '' "$@"
    _sp_close_pipes
    exec 3<> <(:)
    while read -r -t 5 _ <&3 || kill -0 $$; do :; done
  } </dev/null >/dev/null 2>&1 3>&- 4>&- &
  _sp_witness=$!
  set +m
  disown
}

# Whether the witness has been sent signal number $1, which shows as pending until the process is gone.
_sp_was_witnessed() {
  local status='' pending='State:.[^ZX].*ShdPnd:.[0-9a-f]{8}([0-9a-f]{8})'
  [[ $_sp_witness ]] || return 1
  read -r -d '' status <"/proc/$_sp_witness/status"
  [[ ! $status =~ $pending ]] || ((16#${BASH_REMATCH[1]} >> ($1 - 1) & 1))
} 2>/dev/null

# Unless it is dismissed, the guard kills the group $1 and all whose tag matches $2 when this shell has ended.
_sp_start_guard() {
  exec {_sp_guard}> >(
    exec >/dev/null 2>&1 3>&- 4>&-
    _sp_close_pipes
    trap '' TERM HUP INT USR1 USR2
    set -m
    _sp_pid=$1 _sp_tag=$2
    { read -r _ || while _sp_find_left; do _sp_signal_left KILL; sleep 0.05; done; } <&0 &
  )
}

# For a child that could outlive this shell. The guard waits for the end of one pipe, and Slurm for that of a rank's stderr.
_sp_close_pipes() {
  [[ ! $_sp_guard ]] || exec {_sp_guard}>&-
  [[ ! $_sp_said ]] || exec {_sp_said}>&-
  _sp_guard='' _sp_said=''
}

_sp_dismiss() {
  [[ ! $_sp_witness ]] || kill -KILL "$_sp_witness"
  [[ ! $_sp_guard ]] || echo >&"$_sp_guard"
} 2>/dev/null
