# shellcheck shell=bash disable=SC2034
# The stand-in's catalogues: valid FITS text tables of NUMBER and TILE_ID, each row ending in a newline.
ROW_BYTES=17

# header KEY VALUE ...: prints one header block.
header() {
  local cards='' card
  while (($#)); do
    if [[ $2 =~ ^([0-9]+|T)$ ]]; then
      printf -v card '%-8s= %20s%50s' "$1" "$2" ''
    else
      printf -v card "%-8s= '%-8s'" "$1" "$2"
      printf -v card %-80s "$card"
    fi
    cards+=$card
    shift 2
  done
  printf %-2880s "${cards}END"
}

# write_table FILE EXTNAME: writes `rows`.
write_table() {
  {
    header SIMPLE T BITPIX 8 NAXIS 0 EXTEND T
    header XTENSION TABLE BITPIX 8 NAXIS 2 NAXIS1 $ROW_BYTES NAXIS2 $((${#rows} / ROW_BYTES)) PCOUNT 0 GCOUNT 1 \
      TFIELDS 2 TTYPE1 NUMBER TFORM1 I8 TBCOL1 1 TTYPE2 TILE_ID TFORM2 A7 TBCOL2 10 EXTNAME "$2"
    printf '%s%*s' "$rows" $(((2880 - ${#rows} % 2880) % 2880)) ''
  } >"$1"
}

# read_table FILE: sets `rows`.
read_table() {
  local content
  IFS= read -rd '' content <"$1" || true
  [[ ${content:3200:30} =~ ^NAXIS2\ +=\ +([0-9]+)$ ]] || raise "$1 is not a catalogue."
  rows=${content:5760:BASH_REMATCH[1] * ROW_BYTES}
}
