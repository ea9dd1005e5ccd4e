# shellcheck shell=bash disable=SC2154
# The end of a batch script that only holds its nodes, for steps that a driver starts from outside.
# Given before it: _sp_mark, a file that the driver touches while it wants the nodes, and _sp_patience, in seconds.

set +efu
trap '' USR1 USR2
# The file is gone if the request was given up for lost, or if this node cannot see the state.
[[ -e $_sp_mark ]] && echo "$SLURM_JOB_ID" >>"$_sp_mark" || exit 3
# Only changes are counted, by this node's own clock, so the clocks need not agree.
while ((SECONDS < _sp_patience)); do
  sleep "$((_sp_patience / 30 + 1))"
  _sp_now=$(stat -c %y -- "$_sp_mark") && [[ $_sp_now != "$_sp_before" ]] && _sp_before=$_sp_now SECONDS=0
done
exit 0
