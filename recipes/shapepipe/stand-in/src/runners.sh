# shellcheck shell=bash disable=SC2154
# One function for each ShapePipe module. `number` is the unit as file names spell it, and `out` the output folder.

# input NAME: sets `found` to that file in one of the input folders.
input() {
  local dir
  for dir in "${input_dirs[@]}"; do
    found=$dir/$1
    [[ ! -e $found ]] || return 0
  done
  return 1
}

need() {
  local name
  for name; do input "$name" || raise "No input file $name found."; done
}

produce() {
  local name
  for name; do echo "stand-in $name" >"$out/${name/${wrong_number:+$number}/$wrong_number}"; done
}

# for_each_ccd "INPUTS" "OUTPUTS" REASON, where % stands for -<exposure>-<ccd>.
# As in ShapePipe, a CCD that lacks an input is passed over, and a lost one leaves only a line in its log.
for_each_ccd() {
  local ccd name number=-$unit seen=0
  for ((ccd = 0; ccd < 40; ccd++)); do
    for name in ${1//%/$number-$ccd}; do input "$name" || continue 2; done
    seen=1
    if ((ccd < 40 - ${lost_ccds[$module]-0})); then
      # shellcheck disable=SC2086
      produce ${2//%/$number-$ccd}
      [[ $stage != exp_psf ]] || echo "Done." >"$run/$module/logs/process$number-$ccd.log"
    else
      printf '%(%d/%m/%Y %H:%M:%S)T %s\n' -1 "${3-No output}" >"$run/$module/logs/process$number-$ccd.log"
    fi
  done
  ((seen)) || raise "No input files $1 found."
}

# need_of_exposures RUNNER NAME: that file of each of the tile's exposures, searched as ShapePipe does: in the last
# run folder, by name, that has this runner.
need_of_exposures() {
  local name id matches
  need "exp_numbers$number.txt"
  while read -r name; do
    id=${name%[a-z]}
    matches=("${config[EXP_DIR]}/${id:0:2}/$id"/output/run_sp_*/"$1"/output)
    # shellcheck disable=SC2206
    ((${#matches[@]} == 0)) || matches=("${matches[-1]}"/${2//%/-$id})
    ((${#matches[@]})) || raise "No $1 output found for exposure $id."
  done <"$found"
}

# survey_line FILE WORD: sets `entry` to the tile, object count and exposures on the first line that holds WORD.
survey_line() {
  while read -ra entry; do
    [[ ${config[EXPOSURE_SUFFIX]-keep} != strip ]] || entry=("${entry[@]%[a-z]}")
    [[ ${entry[0]-#} == '#' || " ${entry[*]} " != *" $2 "* ]] || return 0
  done <"$1"
  raise "No image of $2 found in $1."
}

get_images_runner() {
  local requested name names survey=${config[INPUT_PATH]}/survey.txt
  [[ -f ${config[ID_FILE]} && -f $survey ]] || raise "${config[ID_FILE]} or $survey not found."
  read -r requested <"${config[ID_FILE]}"
  [[ $requested =~ ^${config[ID_FORMAT]}$ ]] || raise "No image of $requested found in $survey."
  survey_line "$survey" "${requested/-/.}"
  requested=${requested%[a-z]}
  list_of OUTPUT_FILES names
  for name in "${names[@]//%/-${requested/./-}}"; do
    ln -s "$survey" "$out/$name"
    [[ ${config[RETRIEVE]} != vos ]] || produce "download.$name"
  done
}

uncompress_fits_runner() {
  need "CFIS_weight$number${config[FILE_EXT]}"
  produce "CFIS_weight$number.fits"
}

find_exposures_runner() {
  need "CFIS_image$number.fits"
  survey_line "$found" "$unit"
  printf '%s\n' "${entry[@]:2}" >"$out/exp_numbers$number.txt"
}

split_exp_runner() {
  need {image,weight,flag}"$number${config[FILE_EXT]}"
  for_each_ccd '' 'image%.fits weight%.fits flag%.fits'
  produce "headers$number.npy"
}

mask_runner() {
  for_each_ccd 'image%.fits weight%.fits flag%.fits star_cat%.fits' 'pipeline_flag%.fits'
}

sextractor_runner() {
  if [[ $stage == exp_* ]]; then
    for_each_ccd "image%.fits weight%.fits ${config[FLAG]}%.fits" 'sexcat%.fits background%.fits background_rms%.fits'
    return
  fi
  need "CFIS_weight$number.fits" "log_exp_headers$number.sqlite" "CFIS_image$number.fits"
  survey_line "$found" "$unit"
  rows=
  # shellcheck disable=SC2046
  ((entry[1] == 0)) || printf -v rows "%8d $unit\n" $(seq "${entry[1]}")
  write_table "$out/sexcat$number.fits" LDAC_OBJECTS
  produce "background$number.fits"
}

mask_query_runner() {
  for_each_ccd 'sexcat%.fits' 'sexcat_ext%.fits'
}

setools_runner() {
  out+=/rand_split
  for_each_ccd 'sexcat%.fits' 'star_split_ratio_20%.fits star_split_ratio_80%.fits' \
    'At least one random-split catalogue is empty'
}

psfex_runner() {
  for_each_ccd 'star_split_ratio_80%.fits' 'star_split_ratio_80%.psf psfex_cat%.cat'
}

psfex_interp_runner() {
  if [[ $stage == exp_* ]]; then
    for_each_ccd 'star_split_ratio_80%.psf' 'validation_psf%.fits' 'Not enough stars to interpolate the psf'
    return
  fi
  need_of_exposures psfex_runner 'star_split_ratio_80%-*.psf'
  fake_interp_runner
}

fake_interp_runner() {
  need "sexcat$number.fits" "log_exp_headers$number.sqlite"
  produce "galaxy_psf$number.sqlite"
}

merge_headers_runner() {
  need_of_exposures split_exp_runner 'headers%.np[y]'
  produce "log_exp_headers$number.sqlite"
}

vignetmaker_runner_run_1() {
  need "sexcat$number.fits" "CFIS_weight$number.fits"
  produce "weight_vignet$number.fits"
}

vignetmaker_runner_run_2() {
  local stores
  need_of_exposures split_exp_runner 'image%-*.fits'
  need_of_exposures sextractor_runner 'background%-*.fits'
  list_of STORES stores
  produce "${stores[@]/%/_vignet$number.sqlite}"
}

vignetmaker_runner() {
  vignetmaker_runner_run_2
}

ngmix_runner() {
  local first=${config[FIRST]} last=${config[LAST]}
  need {galaxy_psf,{image,weight,flag,background,background_rms}_vignet,log_exp_headers}"$number.sqlite" "sexcat$number.fits"
  read_table "$found"
  # As in ngmix_runner, an upper bound of 0 or less means no limit.
  ((last > 0)) || last=$((${#rows} / ROW_BYTES))
  rows=${rows:(first - 1) * ROW_BYTES:(last - first + 1) * ROW_BYTES}
  # An object that cannot be measured is no error: it only has no row.
  rows=${rows:skipped * ROW_BYTES}
  ((skipped == 0)) || printf '%(%d/%m/%Y %H:%M:%S)T Skipping object %s: empty PSF vignet\n' -1 "$first" >>"$log"
  write_table "$out/ngmix$number.fits" NOSHEAR
}

merge_sep_cats_runner() {
  local chunk file merged=
  for ((chunk = 1; chunk <= config[N_SPLIT_MAX]; chunk++)); do
    file=${input_dirs[0]/_Ng1u/_Ng${chunk}u}/ngmix$number.fits
    [[ -f $file ]] || raise "Chunk $chunk is missing: $file not found."
    read_table "$file"
    merged+=$rows
  done
  rows=$merged
  write_table "$out/ngmix$number.fits" NOSHEAR
}

make_cat_runner() {
  need "sexcat$number.fits" "galaxy_psf$number.sqlite" "ngmix$number.fits"
  read_table "$found"
  write_table "$out/final_cat$number.fits" RESULTS
}
