# shellcheck shell=bash disable=SC2034
# Finds a table in a FITS file from its headers alone, with bash and dd.
LC_ALL=C
FITS_BLOCK=2880

fits_error() {
  echo "ERROR: $*" >&2
  exit 1
}

# read_header FILE BLOCK: sets `header` to the header that starts at that block, and `card` to its values by keyword.
read_header() {
  local block at key value
  header=
  declare -gA card=()
  while block=$(dd if="$1" bs=$FITS_BLOCK skip=$(($2 + ${#header} / FITS_BLOCK)) count=1 2>/dev/null); do
    header+=$block
    [[ ${#block} == "$FITS_BLOCK" && $header =~ ^(SIMPLE\ \ |XTENSION)= ]] || return 1
    for ((at = 0; at < FITS_BLOCK; at += 80)); do
      key=${block:at:8} value=${block:at+8:72}
      [[ $key == 'END     ' ]] && return
      if [[ $value =~ ^=\ *\'([^\']*[^\'\ ])\ *\' || $value =~ ^=\ *([^\ /\']+) ]]; then
        card[${key%% *}]=${BASH_REMATCH[1]}
      fi
    done
  done
  return 1
}

# read_hdu FILE BLOCK: as read_header, and sets `data_block` and `next_block` to where its data begin and end.
read_hdu() {
  local axis elements bytes
  read_header "$1" "$2" || return 1
  for axis in "${!card[@]}"; do
    [[ $axis != @(BITPIX|NAXIS*|PCOUNT|GCOUNT|TFIELDS) || ${card[$axis]} =~ ^-?[0-9]+$ ]] || fits_error "bad $axis in $1"
  done
  data_block=$(($2 + ${#header} / FITS_BLOCK))
  elements=$((card[NAXIS] > 0))
  for ((axis = 1; axis <= card[NAXIS]; axis++)); do elements=$((elements * ${card[NAXIS$axis]})); done
  bytes=$(((elements + ${card[PCOUNT]-0}) * ${card[BITPIX]#-} / 8))
  next_block=$((data_block + (bytes + FITS_BLOCK - 1) / FITS_BLOCK))
}

# find_table FILE [EXTNAME]: as read_hdu, for that table or for the first.
find_table() {
  [[ -r $1 ]] || fits_error "cannot read $1"
  next_block=0
  while read_hdu "$1" $next_block; do
    [[ ${card[XTENSION]-} == *TABLE && (-z ${2-} || ${card[EXTNAME]-} == "${2-}") ]] && return
  done
  fits_error "no ${2:-FITS} table in $1"
}
