# shellcheck shell=bash disable=SC2034
# The trace and the faults that a stand-in can be asked for. docs/shapepipe.md lists both.
log='' fail_late='' skipped=0 wrong_number=''
declare -A lost_ccds=()

raise() {
  echo "ERROR: $*" >&2
  [[ -z $log ]] || printf '%(%d/%m/%Y %H:%M:%S)T ERROR: %s\n' -1 "$*" >>"$log"
  exit 1
}

# trace EVENT FIELDS: one write a line, so that concurrent stages do not interleave.
trace() {
  printf '{"event":"%s","stage":"%s","unit":"%s","chunk":%s,"pid":%s,%s}\n' \
    "$1" "$stage" "$unit" "${SP_NGMIX_CHUNK:-null}" $$ "$2" >>"$STAND_IN_TRACE"
}

# begin_stage STAGE UNIT WORKERS
begin_stage() {
  stage=$1 unit=$2
  [[ -f ${STAND_IN_TRACE-} ]] || return 0
  local range=${NGMIX_ID_MIN:+$NGMIX_ID_MIN,${NGMIX_ID_MAX-0}}
  trace start "\"workers\":$3,\"range\":[$range],\"container\":\"${APPTAINER_NAME-}\""
  trap 'trace end "\"status\":$?"' EXIT
}

# Sets `faults` to the actions of the lines "STAGE UNIT ACTION..." that match this run.
read_faults() {
  local stages units action
  faults=()
  [[ -f ${STAND_IN_FAULTS-} ]] || return 0
  while read -r stages units action || [[ $action ]]; do
    # shellcheck disable=SC2053
    if [[ $stage == $stages && ($unit == $units || $unit/${SP_NGMIX_CHUNK-} == $units) ]]; then
      faults+=("${action%$'\r'}")
    fi
  done <"$STAND_IN_FAULTS"
}

# hang_while ACTION: waits until the line is taken out of the faults file.
hang_while() {
  while read_faults && [[ " ${faults[*]} " == *" $1 "* ]]; do sleep 0.05; done
}

suffer_faults() {
  local fault words ballast marker=${STAND_IN_FAULTS-}.$stage.$unit${SP_NGMIX_CHUNK:+.$SP_NGMIX_CHUNK}
  read_faults
  for fault in "${faults[@]}"; do
    read -ra words <<<"${fault% once}"
    if [[ $fault == *' once' ]]; then
      [[ ! -e $marker ]] || continue
      : >"$marker"
    fi
    case ${words[0]} in
      lose) lost_ccds[${words[1]}]=${words[2]} ;;
      skip) skipped=${words[1]} ;;
      misname) wrong_number=-000-000 ;;
      fail) raise "The stand-in was told to fail." ;;
      fail-late) fail_late=1 ;;
      hang) hang_while "$fault" ;;
      oom) kill -KILL $$ ;;
      memory)
        printf -v ballast '%*s' $((words[1] << 20)) ''
        hang_while "$fault"
        ;;
      *) raise "Unknown fault \"$fault\" in $STAND_IN_FAULTS." ;;
    esac
  done
}
