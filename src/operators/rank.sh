# shellcheck shell=bash disable=SC2154,SC2317
# What each rank of a step runs: the script as a child, so that it cannot skip the record by "exit" or "exec", and then
# the record. The record has stderr to itself, because Slurm cuts a busy stream anywhere, even inside the token.
#
# Set before this: _sp_token, _sp_argv, _sp_dir (if the script must run there), _sp_grace, _sp_waits (for what the script
# leaves running), the function find_gpus, and what background.sh, stopping.sh and shared-files.sh read.

exec {_sp_said}>&2 2>/dev/null
_sp_tell() { printf '%s\n' "$1"; }

# Without this shell in between, the script would have had the signal.
_sp_pass_on() {
  _sp_woken=1
  if _sp_was_witnessed "$(kill -l "$1")"; then
    _sp_start_witness
  elif [[ $1 == INT ]]; then
    kill -INT -- "-$_sp_pid"
  elif [[ $_sp_pid ]]; then
    _sp_descend "$_sp_pid"
    _sp_signal_handlers "$1" "${_sp_tree[@]}"
  fi
}

# Several ranks may share a host, so each draws its own tag.
_sp_tag=2$RANDOM$RANDOM$RANDOM _sp_stopped=0 _sp_interrupted=0
_sp_end_grace
_sp_refresh_all
_sp_start_witness
trap '_sp_begin_grace heard; _sp_stop' TERM
trap _sp_stop URG
trap '_sp_woken=1; _sp_signal_task KILL' ALRM
trap '_sp_interrupted=1; _sp_pass_on INT' INT
trap '_sp_pass_on USR1' USR1
trap '_sp_pass_on USR2' USR2
trap '_sp_woken=1' PIPE
# Only by its id can a step be told to stop gently: srun answers TERM with KILL.
((SLURM_PROCID)) || printf '%s step %s\n' "$_sp_token" "$SLURM_STEP_ID" >&"$_sp_said"

# Without job control, the script would ignore INT and QUIT.
set -m
{
  exec 2>&1 {_sp_said}>&-
  find_gpus || exit
  # Where the folder is missing, srun only warns and runs in /tmp.
  [[ ! $_sp_dir ]] || cd -- "$_sp_dir" || exit
  _sp_take_tag
  exec "${_sp_argv[@]}"
} &
_sp_pid=$!
set +m
_sp_start_guard "$_sp_pid" "$_sp_tag"
((!_sp_stopped)) || _sp_stop
_sp_wait
# Slurm kills what is left of a rank when it ends. A script may have died of a TERM that has yet to reach this shell.
if [[ $_sp_waits ]] || ((_sp_stopped || _sp_status == 143)); then _sp_settle "$_sp_status" || _sp_status=1; fi
_sp_end_grace
if ((SLURM_NTASKS > 1)); then _sp_how=whole; else _sp_how=each; fi
((_sp_status || _sp_stopped)) || _sp_sync "$_sp_how" || _sp_status=1
# One that exits 0 when it is told to stop has still not finished its work.
((_sp_status)) || _sp_status=$((_sp_stopped ? 143 : _sp_interrupted * 130))
printf '%s %d %d %d\n' "$_sp_token" "$SLURM_PROCID" "$SLURM_NTASKS" "$_sp_status" >&"$_sp_said"
_sp_dismiss
exit "$_sp_status"
