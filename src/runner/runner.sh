# shellcheck shell=bash disable=SC2154,SC2317
# Runs tasks for a driver, on this machine or inside an srun step. Needs bash 4.2, and the parts that runner.ts puts before it.
#
# A frame on stdin is a letter, a 4-digit slot, an 8-digit length and that many ASCII characters; bash reads a known
# length in one call but a line byte by byte. Each slot has a worker, which runs one task at a time, so that this shell
# is always free to listen. Replies are lines on stdout. They also go to a file, for the next driver if this one dies.
#
# Names begin with _sp_ because tasks inherit any variable that the caller exported.

_sp_record=$1 _sp_silence=$2 _sp_mode=$3 _sp_tags=$SPFLOW_RUNNER_TAGS
# The caller's shell settings are not meant for this script, and its own are not meant for tasks.
set +efuC +o pipefail
export -n SHELLOPTS BASHOPTS
unset SPFLOW_RUNNER_SCRIPT SPFLOW_RUNNER_TAGS TMOUT
exec 7>>"$_sp_record" || exit 3
# Tasks may open /dev/stdout, which fails on the sockets that Node gives its children.
if [[ $_sp_mode == streamed ]]; then exec 3> >(exec cat >&3) 4> >(exec cat >&4); fi
declare -a _sp_fds _sp_workers _sp_ids _sp_peaks
declare -A _sp_folders
_sp_seen=0

_sp_say() {
  printf '%s\n' "$*" >&7
  printf '%s\n' "$*"
}

# Sets _sp_found to what a floor's patterns match. Dangling links do not count.
_sp_match() {
  local IFS='' pattern file
  local -A seen=()
  _sp_found=()
  _sp_exists "$_sp_base"
  for pattern; do
    for file in "$_sp_base"/$pattern; do
      [[ ! ${seen[$file]} ]] && _sp_exists "$file" && seen[$file]=1 && _sp_found+=("${file##*/}")
    done
  done
}

# Called by a request's _sp_floors for each floor: MIN BASE PATTERN...
_sp_count() {
  _sp_base=$2
  _sp_match "${@:3}"
  _sp_counts+=,${#_sp_found[@]}
  ((${#_sp_found[@]} >= $1)) || _sp_short=1
}

_sp_list() {
  local name
  _sp_base=$2
  _sp_match "${@:3}"
  for name in "${_sp_found[@]}"; do _sp_say file "$_sp_id" "$_sp_floor" "${name//$'\n'/ }"; done
  ((++_sp_floor))
}

_sp_tell() {
  if [[ $_sp_logged ]]; then printf '%s\n' "$1" >>"$_sp_logged"; else printf '%s\n' "$1" >&3; fi
}

# Sets _sp_now to the time, with six decimals.
_sp_clock() {
  _sp_now=$EPOCHREALTIME
  [[ $_sp_now ]] || printf -v _sp_now '%(%s)T.000000' -1
}

# After a short task, pids cannot have gone round, and a look at the few new ones saves a search of them all.
_sp_may_have_left() {
  _sp_clock
  ((${_sp_now//[!0-9]/} - ${began//[!0-9]/} > _sp_pids * 10)) || kill -0 -- "-$_sp_pid" || _sp_may_have_newer "$_sp_pid"
}

_sp_run() {
  local status at size stat began missing='' sizes='' empty=0 strays=0
  _sp_clock
  began=$_sp_now _sp_stopped=0 _sp_counts='' _sp_short='' _sp_floor=0
  [[ $_sp_mode != queued ]] || _sp_say begin "$_sp_id" "$(date +%s)"
  ((${#_sp_clear[@]} == 0)) || rm -rf -- "${_sp_clear[@]}"
  _sp_refresh_all
  _sp_begin_count
  {
    exec </dev/null 7>&-
    if [[ $_sp_logged ]]; then exec >>"$_sp_logged" 2>&1 || exit 125; elif [[ $_sp_apart ]]; then exec >&3 2>&4; else exec >&3 2>&3; fi
    exec 3>&- 4>&-
    cd -- "$_sp_dir" || exit 125
    ((${#_sp_env[@]} == 0)) || export "${_sp_env[@]}"
    _sp_tag=${_sp_tag:-$_sp_linger} _sp_take_tag
    exec "${_sp_argv[@]}"
  } &
  _sp_pid=$!
  _sp_wait
  status=$_sp_status
  if [[ $_sp_tag ]]; then
    if _sp_may_have_left; then
      # A shell that died of a warning may have left its program saving.
      _sp_settle "$((status == _sp_warned_status ? 0 : status))" || status=1
    fi
  elif [[ $_sp_linger ]] && ((!_sp_stopped)); then
    if kill -0 -- "-$_sp_pid"; then strays=1 _sp_stray=$_sp_pid; elif ! _sp_tag=$_sp_linger _sp_may_have_left; then strays=-1; fi
  else
    while ((_sp_stopped)) && { _sp_any_alive "${_sp_doomed[@]}" || { kill -0 -- "-$_sp_pid" && _sp_find_left; }; }; do
      sleep 0.05
    done
    kill -KILL -- "-$_sp_pid"
  fi
  _sp_end_grace
  _sp_end_count && ((status && !_sp_stopped)) && _sp_say over "$_sp_id"
  ((status || _sp_stopped)) || _sp_sync || status=1
  _sp_clock

  if [[ $_sp_logged ]]; then [[ -s $_sp_logged ]] || empty=1; else printf '\n%s\n' "$_sp_id" >&3; printf '\n%s\n' "$_sp_id" >&4; fi
  for at in "${!_sp_paths[@]}"; do _sp_exists "${_sp_paths[at]}" || missing+=,$at; done
  for at in "${_sp_weigh[@]}"; do size=$(du -sk -- "$at"); sizes+=,${size%%[!0-9]*}; done
  _sp_floors _sp_count
  [[ ! $_sp_short ]] || _sp_floors _sp_list
  read -ra stat <"/proc/$BASHPID/stat"
  at=$((stat[15] + stat[16]))
  _sp_say end "$_sp_id" "$status" "$_sp_stopped" "$((at - _sp_ticks))" "$empty" "$strays" "-$missing" "-$_sp_counts" "-$sizes" "$began/$_sp_now"
  _sp_ticks=$at
}

_sp_work() {
  local fd size request
  for fd in "${_sp_fds[@]}"; do exec {fd}>&-; done
  _sp_close_pipes
  exec 2>/dev/null
  # Job control gives each task a process group of its own.
  set -m
  shopt -s nullglob
  shopt -s globstar
  _sp_is_worker=1 _sp_stray='' _sp_ticks=0 _sp_pids=0
  read -r _sp_pids </proc/sys/kernel/pid_max
  # A task that exits 0 after TERM has not finished its work. Slurm signals the runner last, which then sends URG.
  # That says by itself that TERM has come, since bash may run two waiting traps in either order, or drop one.
  trap '_sp_begin_grace heard; [[ $_sp_witness ]] || _sp_stop' TERM
  trap '_sp_begin_grace heard; _sp_stop' URG
  trap _sp_stop USR1
  trap '_sp_woken=1; _sp_signal_task KILL' USR2 ALRM
  trap '_sp_woken=1' PIPE
  for (( ; ; )); do
    _sp_woken=0
    if read -r -N 8 size && read -r -N "$((10#$size))" request; then
      eval "$request"
      _sp_run
    elif ((!_sp_woken)); then
      break
    fi
  done
  [[ ! $_sp_stray ]] || kill -KILL -- "-$_sp_stray"
}

# The larger of what a slot's processes hold together now and the most that any one of them has held.
# $2 is the slot's limit in kB, if it has one.
_sp_sample() {
  local pid status total=0 most=0 sizes='VmHWM:[[:space:]]+([0-9]+) kB.VmRSS:[[:space:]]+([0-9]+) kB'
  _sp_descend "${_sp_workers[$1]}"
  for pid in "${_sp_tree[@]:1}"; do
    # To its end. After a line bash seeks back, which fails if the process has just ended, and then takes what it
    # had read ahead for the driver's next frame.
    status=''
    read -r -d '' status <"/proc/$pid/status"
    [[ $status =~ $sizes ]] || continue
    ((BASH_REMATCH[1] < most)) || most=${BASH_REMATCH[1]}
    ((total += BASH_REMATCH[2]))
  done
  ((${2:-0} == 0 || total <= ${2:-0})) || _sp_enforce "$1" "$2"
  ((total < most)) || most=$total
  ((most > _sp_peaks[$1] * 102 / 100)) || return 1
  _sp_peaks[$1]=$most
  _sp_say peak "${_sp_ids[$1]}" "$most"
} 2>/dev/null

_sp_await_workers() {
  local until=$((SECONDS + $1))
  while _sp_any_alive "${_sp_workers[@]}"; do
    ((SECONDS <= until)) || return 1
    sleep 0.05
  done
}

_sp_leave() {
  local fd pid farewell=bye stop=USR1
  [[ $1 != heard ]] || stop=URG
  trap '' TERM HUP INT
  exec 2>/dev/null
  # The task of a worker that was killed may live on, so then we cannot say that all is dead.
  for pid in "${_sp_workers[@]}"; do kill -0 "$pid" || farewell=orphans; done
  for fd in "${_sp_fds[@]}"; do exec {fd}>&-; done
  if [[ $1 != orderly && ${_sp_parting[0]} ]]; then
    # A dead driver's allocation is being cancelled, and its tasks should not get TERM twice.
    _sp_await_workers 2 || { "${_sp_parting[@]:1}" </dev/null >&2; _sp_await_workers "${_sp_parting[0]}"; }
  fi
  # An orderly end follows the last reply, so there is nothing to stop.
  [[ $1 == orderly ]] || for pid in "${_sp_workers[@]}"; do
    while kill "-$stop" "$pid" && _sp_any_alive "$pid"; do
      kill "-$stop" "${_sp_workers[@]}"
      # Slurm takes a job for over once its script is dead, and a retry may then begin.
      [[ $_sp_mode != queued ]] || kill -0 "$PPID" || kill -USR2 "${_sp_workers[@]}"
      sleep 0.05
    done
  done
  ((${#_sp_folders[@]} == 0)) || rm -rf -- "${!_sp_folders[@]}"
  _sp_say "$farewell"
  [[ $farewell == orphans ]] || _sp_dismiss
  exit 0
}

if [[ $SLURM_JOB_ID ]]; then
  _sp_start_witness HUP INT USR1 USR2
  _sp_start_guard none "${_sp_tags}[0-9]{4}"
fi
trap '_sp_clock; _sp_say term "${_sp_now%[.,]*}"; _sp_leave heard' TERM
trap _sp_leave HUP INT
trap : PIPE USR1 USR2
_sp_say hello "${SLURMD_NODENAME:-$HOSTNAME}" "${SLURM_JOB_ID:--}" "${SLURM_STEP_ID:--}" "${SLURM_TMPDIR:-${TMPDIR:-/tmp}}"
while read -r -t "$_sp_silence" -N 13 _sp_header; do
  _sp_slot=$((10#${_sp_header:1:4}))
  # srun sends 1,024 bytes at a time, and TCP holds the second piece for 40 ms unless something comes back.
  [[ ! $SLURM_STEP_ID || $_sp_mode == queued ]] || ((13 + 10#${_sp_header:5} <= 1024)) || echo
  # A timeout costs bash 5.2 two system calls a character, and only a network can fall silent within a frame.
  read -r ${SLURM_STEP_ID:+-t "$_sp_silence"} -N "$((10#${_sp_header:5}))" _sp_body || break
  # The record's time tells the next driver until when tasks may have written, should this shell be killed.
  ((SECONDS - _sp_seen < 10)) || { _sp_seen=$SECONDS; echo >&7; }
  case $_sp_header in
    R*)
      if [[ ! ${_sp_workers[_sp_slot]} ]]; then
        exec {_sp_fd}> >(_sp_work)
        _sp_workers[_sp_slot]=$! _sp_fds[_sp_slot]=$_sp_fd
      fi
      _sp_ids[_sp_slot]=${_sp_body:7:40} _sp_ids[_sp_slot]=${_sp_ids[_sp_slot]%% *} _sp_peaks[_sp_slot]=0
      unset '_sp_warn_at[_sp_slot]'
      printf '%s' "${_sp_header:5}$_sp_body" >&"${_sp_fds[_sp_slot]}" || break
      ;;
    T*) kill -USR1 "${_sp_workers[_sp_slot]}" || break ;;
    K*) kill -USR2 "${_sp_workers[_sp_slot]}" || break ;;
    M*) kill -0 "${_sp_workers[_sp_slot]}" || break; _sp_sample "$_sp_slot" "${_sp_body%?}" ;;
    A*)
      for _sp_slot in "${!_sp_workers[@]}"; do kill -0 "${_sp_workers[_sp_slot]}" || break 2; _sp_sample "$_sp_slot"; done
      _sp_give_warnings
      ;;
    W*) eval "_sp_plan_warning $_sp_slot $_sp_body" ;;
    P*) eval "_sp_parting=($_sp_body)" ;;
    D*)
      eval "_sp_body=$_sp_body"
      # A folder that is there already is either left from a runner that was killed, or somebody else's.
      [[ ${_sp_folders[$_sp_body]} ]] || { rm -rf -- "$_sp_body" && mkdir -m 700 -- "$_sp_body"; } || break
      _sp_folders[$_sp_body]=1
      ;;
    E*)
      eval "_sp_body=$_sp_body"
      { _sp_close_pipes; rm -rf -- "$_sp_body"; _sp_say erased "$_sp_body"; } &
      unset '_sp_folders[$_sp_body]'
      ;;
    Q*) _sp_leave orderly ;;
  esac
done
_sp_leave
