# shellcheck shell=bash disable=SC2154
# Lets a worker find its task's processes without reading those of the whole machine, which for many tasks at once
# costs the square of their number. Linux gives an orphan to init or to another ancestor. So each of the task's processes
# is, or descends from, a child of the worker or of one of the worker's ancestors.
#
# A trap may run between any two commands, and changes _sp_group and BASH_REMATCH. Nothing here may read those.

_sp_is_own() {
  local text=''
  read -r -d '' text <"/proc/$1/limits"
  [[ $text != *" ${_sp_tag:-none} "* ]] || return 0
  read -r -d '' text <"/proc/$1/stat"
  [[ ${text##*) } =~ ^.\ [0-9]+\ ${_sp_pid:-none}\  ]]
}

# Adds the children of process $1 to the caller's "heads". Fails if /proc hides them.
_sp_add_children() {
  local file text
  [[ -r /proc/$1/task/$1/children ]] || return 1
  for file in /proc/"$1"/task/*/children; do
    text=-
    read -r -d '' text <"$file"
    [[ $text != - ]] || is_whole=''
    heads+=" ${text#-}"
  done
}

# Sets _sp_left to the attempt's processes. Fails if they cannot be told this way.
_sp_search_nearby() {
  local pid head heads stat is_whole seen=() found=()
  for _ in {1..100}; do
    heads='' is_whole=1 pid=$BASHPID
    # Upwards, as orphans move. The runner's children are only the other workers.
    while ((pid > 1)); do
      ((pid == $$)) || _sp_add_children "$pid" || return 1
      stat=''
      read -r -d '' stat <"/proc/$pid/stat"
      stat=${stat##*) ? } pid=${stat%% *}
      [[ $pid ]] || return 1
    done
    _sp_add_children 1 || return 1
    for head in $heads; do
      if [[ ! ${seen[head]} ]] && _sp_is_own "$head"; then
        # If it is dead by now, its children may have moved up after the lists were read.
        is_whole=''
        _sp_descend "$head"
        for pid in "$head" "${_sp_tree[@]:1}"; do
          _sp_is_own "$pid" && _sp_is_alive "$pid" && kill -0 "$pid" && found+=("$pid")
        done
      fi
      seen[head]=1
      # So may those of one that has gone, which may also have made the kernel skip another in its list.
      [[ -e /proc/$head ]] || is_whole=''
    done
    _sp_left=("${found[@]}")
    [[ ! $is_whole ]] && ((${#found[@]} == 0)) || return 0
  done
  return 1
}
