# shellcheck shell=bash disable=SC2154,SC2317
# Starts far.sh through clients such as ssh or docker, and holds their stdin open. Closing it is how a script is
# stopped, so the script also stops when this shell is killed or the connection drops.
#
# Set before this: _sp_mark, _sp_program (what every far end runs), _sp_passed (the names of the variables that it
# is sent), _sp_script_file (if the script is long), _sp_failure_file,
# _sp_linger (the seconds that a client may outlast its script, if limited), and for each
# far end an item of _sp_widths (how many of this shell's arguments are its client),
# _sp_places, _sp_preludes and _sp_cleanups.

export -n "${_sp_passed[@]?}"

_sp_hold() {
  trap - TERM
  trap '' PIPE
  printf '%s\n%s\0' "${_sp_preludes[_sp_rank]}" "$_sp_program"
  for _sp_name in "${_sp_passed[@]}"; do printf '%s=%s\0' "$_sp_name" "${!_sp_name}"; done
  printf '\0'
  [[ ! $_sp_script_file ]] || cat -- "$_sp_script_file" || exit
  printf '\0'
  # Unlike sleep, a read that times out leaves no process behind.
  exec 5<> <(:)
  while read -r -t 5 _ <&5 || kill -0 $$; do echo; done
} 2>/dev/null

_sp_let_go() {
  _sp_woken=1
  kill "${_sp_holders[@]}" 2>/dev/null
}

# The first failure is the one that counts. It stops the other far ends, which could wait for this one for ever.
_sp_fail() {
  local message=${2//[[:cntrl:]]/ }
  echo "spflow: $message"
  message=${message//\\/\\\\}
  (set -C && printf '{"cause":"%s","message":"%s"}' "$1" "${message//\"/\\\"}" >"$_sp_failure_file") 2>/dev/null
  kill -USR1 $$
}

# Starts a client outside this process tree, all of which gets TERM when the task is stopped. That would kill the ssh
# through which docker reaches a host, and with it the script's last words. The client dies when its attendant does.
_sp_detach() {
  set -m
  (
    set +m
    "$@" <&6 2>&1 >&3 3>&- 6<&- &
    local client=$! told=''
    exec >/dev/null 2>&1 3>&- 6<&- 5<> <(:)
    while kill -0 "$client" && kill -0 "$_sp_attendant"; do
      # docker then gives up a pull. Once the script runs, it only passes the signal on.
      [[ $told ]] || kill -0 "${_sp_holders[_sp_rank]}" || { told=1; kill "$client"; }
      read -r -t 0.25 _ <&5
    done
    kill -KILL 0
  ) &
}

# Runs one client, and returns what its script returned. The client's own exit code proves nothing.
_sp_attend() {
  local line said='' began='' outcome='' starved='' limit='' code=0 place=${_sp_places[_sp_rank]}
  _sp_attendant=$BASHPID
  exec 3>&1
  while IFS= read -r ${limit:+-t "$limit"} line || { code=$?; [[ $line ]]; }; do
    line=${line%$'\r'}
    case $line in
      *"$_sp_mark"*' began') began=1 said='' ;;
      *"$_sp_mark"*' starved') starved=1 ;;
      *"$_sp_mark"*' ended '* | *"$_sp_mark"*' stopped') outcome=${line##* } limit=$_sp_linger ;;
      '' | *'docker run --help'* | 'Usage:  docker run'*) ;;
      *) printf '%s\n' "$line"; said=": $line" ;;
    esac
  done < <(_sp_detach "$@")
  ((code <= 128)) || echo "spflow: closed $place, still open $limit s after its script ended. A process may be left there."
  [[ ! $starved ]] || _sp_fail memory "$place ran out of memory"
  if [[ $outcome == [1-9]* ]] && ((${#_sp_widths[@]} > 1)); then
    echo "spflow: the script in $place exited with code $outcome"
    kill -USR1 $$
  fi
  [[ $outcome != [0-9]* ]] || return "$outcome"
  [[ $outcome ]] || eval "${_sp_cleanups[_sp_rank]}" 2>/dev/null
  kill -0 "${_sp_holders[_sp_rank]}" 2>/dev/null || return 143
  if [[ $began ]]; then _sp_fail lost "$place was cut off before its script ended$said"; else _sp_fail launch "$place did not start$said"; fi
  return 125
}

_sp_holders=() _sp_members=() _sp_status=0 _sp_woken=0
trap _sp_let_go TERM HUP INT USR1
for _sp_rank in "${!_sp_widths[@]}"; do
  exec 6< <(_sp_hold)
  _sp_holders+=($!)
  (
    # The clients outlast a signal, to pass on what a script says as it stops.
    trap '' TERM HUP INT
    ((${#_sp_widths[@]} > 1)) || { _sp_attend "${@:1:_sp_widths[_sp_rank]}"; exit; }
    # Whole lines, labelled as srun labels them. grep ends the last one.
    _sp_attend "${@:1:_sp_widths[_sp_rank]}" | grep --text --line-buffered '' | stdbuf -oL sed "s/^/$_sp_rank: /"
    exit "${PIPESTATUS[0]}"
  ) &
  _sp_members+=($!)
  exec 6<&-
  shift "${_sp_widths[_sp_rank]}"
done
((!_sp_woken)) || _sp_let_go
for _sp_member in "${_sp_members[@]}"; do
  # A signal ends a wait early.
  while _sp_woken=0; wait "$_sp_member"; _sp_code=$?; ((_sp_woken && _sp_code > 128)); do :; done
  # One that was only stopped must not hide the code of the one that failed.
  if ((_sp_code && (!_sp_status || _sp_status == 143))); then _sp_status=$_sp_code; fi
done
_sp_let_go
# Until they are gone, they would count as processes that the task left running.
while kill -0 "${_sp_holders[@]}" 2>/dev/null; do sleep 0.005; done
exit "$_sp_status"
