# shellcheck shell=bash disable=SC2154
# The end of a batch script: feeds a runner that has no driver on its stdin, so that the job outlives any driver.
# Given before it: _sp_record, _sp_inbox, _sp_first (frames), _sp_asked (tasks among them), _sp_patience.

set +efu
# The driver removes the record when it gives a submission up for lost. Should the job turn up after all, it must not run.
[[ -e $_sp_record ]] || exit 0
# Nor must it run a second time, on a site that requeues jobs whatever they ask.
[[ ! $(head -c 1 -- "$_sp_record") ]] || exit 0

_sp_feed() {
  local file idle_since=$SECONDS sampled=$SECONDS
  # The runner must hear of a TERM from Slurm, and not first from the end of its input.
  trap '' TERM
  printf '%s' "$_sp_first"
  for (( ; ; )); do
    for file in "$_sp_inbox"/[0-9]*; do
      [[ -e $file ]] || continue
      [[ $file != *R ]] || ((++_sp_asked))
      cat -- "$file" && rm -- "$file"
    done
    if (($(grep -c '^end ' -- "$_sp_record") < _sp_asked)); then
      idle_since=$SECONDS
    elif ((SECONDS - idle_since >= _sp_patience)); then
      break
    fi
    ((SECONDS == sampled)) || printf 'A000000000001\n' || return
    sampled=$SECONDS
    if ((SECONDS < 20)); then sleep 0.1; else sleep 1; fi
  done
  printf 'Q000000000001\n'
}

# Under cgroups Slurm signals only this shell, which must pass it on and stay until the runner has stopped its tasks.
trap '_sp_woken=1; printf "term %(%s)T\n" -1 >>"$_sp_record"; kill -TERM $! 2>/dev/null' TERM
exec 8< <(_sp_feed)
# A job that is started with & would ignore INT and QUIT, and hand that on to its tasks.
set -m
bash --norc -c 'eval "$SPFLOW_RUNNER_SCRIPT"' spflow-runner "$_sp_record" 86400 queued <&8 8<&- >/dev/null &
set +m
while _sp_woken=0; wait $!; _sp_status=$?; ((_sp_woken)) && kill -0 $! 2>/dev/null; do :; done
(exit "$_sp_status")
