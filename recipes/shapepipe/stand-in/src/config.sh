# shellcheck shell=bash disable=SC2034
# Reads a stand-in config: KEY = VALUE lines, where a section named after the chain overrides [DEFAULT].
declare -A config=()

# Replaces $NAME, ${NAME} and ${NAME:-DEFAULT} in `value`. As in ShapePipe, an unset variable is an error.
expand_value() {
  local rest=$value name
  value=
  while [[ $rest =~ ^([^$]*)\$\{?([A-Za-z_][A-Za-z0-9_]*)(:-[^}]*)?\}?(.*)$ ]]; do
    name=${BASH_REMATCH[2]} rest=${BASH_REMATCH[4]}
    [[ -v $name || ${BASH_REMATCH[3]} ]] || raise "Environment variable $name is not set."
    value+=${BASH_REMATCH[1]}${!name:-${BASH_REMATCH[3]:2}}
  done
  value+=$rest
}

read_config() {
  local key value applies=1
  [[ -f $1 ]] || raise "Configuration file $1 not found."
  while read -r key _ value; do
    case $key in
      '' | '#'*) ;;
      '['*) [[ $key == '[DEFAULT]' || $key == "[${STAND_IN_CHAIN-}]" ]] && applies=1 || applies= ;;
      # Lists become lines before they are expanded, since a path may hold a comma.
      *) [[ -z $applies ]] || config[$key]=${value//, /$'\n'} ;;
    esac
  done <"$1"
  for key in "${!config[@]}"; do
    value=${config[$key]}
    expand_value
    config[$key]=$value
  done
}

# list_of KEY ARRAY
list_of() {
  local -n list=$2
  local - IFS=$'\n'
  set -f
  # shellcheck disable=SC2206
  list=(${config[$1]-})
}
