# What the stages of base.yaml share: commands, the folders of tiles and exposures, and the templates that they extend.
variables:
  SHAPEPIPE_RUN: { value: shapepipe_run, tracked: false }
  STAR_CATS: { value: "python ${{ artifacts.STARS.path | quote }}", tracked: false }
  COUNT_OBJECTS: { value: "${{ HELPER }}/count-objects", tracked: false }

  # Derived
  RUN_ROOT: { value: "${{ [workspace.dir, RUN_DIR, BRANCH] | path_join }}", tracked: false }
  PRODUCTS_ROOT: { value: "${{ [workspace.dir, PRODUCTS_DIR, BRANCH] | path_join }}", tracked: false }
  HELPER: { value: "bash ${{ artifacts.HELPERS.path | quote }}", tracked: false }
  CONFIG_COPY: { value: "${{ artifacts.CONFIGS.path }}", tracked: false }
  CONFIG_SET: { value: cfis, tracked: false }
  FIND_RUN: output/run_sp_tile_Fe
  LIST_DIR: ${{ FIND_RUN }}/find_exposures_runner/output

artifacts:
  SHAPEPIPE: fs://${{ SHAPEPIPE_DIR }}
  SOURCE: fs://${{ SHAPEPIPE_SRC }}
  TILE_IMAGES: { uri: "fs://${{ INPUT_TILES }}", track_location: true }
  EXPOSURE_IMAGES: { uri: "fs://${{ INPUT_EXPOSURES }}", track_location: true }
  CONFIGS: { uri: "fs://${{ CONFIG_DIR }}", freeze: true }
  STARS: { uri: "fs://${{ STAR_SCRIPT }}", freeze: true }
  HELPERS: { uri: "fs://${{ recipe.dir }}/helpers", freeze: true }

backends: { local: { type: local } } # a site fragment adds its own default backend and operator
operators: { driver: { type: bash } }

campaign:
  state_dir: ${{ PRODUCTS_ROOT }}/.spflow
  units:
    - name: tile
      file: ${{ TILES }}
      id: '^\d{3}\.\d{3}$'
      dir: ${{ RUN_ROOT }}/tiles/${{ unit.id[:2] }}/${{ unit.id }}
      position: ["${{ unit.id[:3] | int / 2 }}", "${{ unit.id[4:] | int / 2 - 90 }}"] # for the map
      axes: ["RA cos(Dec), degrees", "Dec, degrees"]
      env: { SP_RUN: "${{ unit.dir }}", SP_UNIT_NUM: "-${{ unit.id | replace('.', '-') }}" }
      setup:
        - "[[ -d output ]] || mkdir -p output"
        - echo ${{ unit.id | replace('.', TILE_SEPARATOR) | quote }} > tile_numbers.txt

    - name: exposure
      of: tile
      shared: true
      listed_by: tile_find_exposures
      file: ${{ parent.dir }}/${{ LIST_DIR }}/exp_numbers-${{ parent.id | replace('.', '-') }}.txt
      id: '^\d+' # the id of 2605805p is 2605805
      dir: ${{ RUN_ROOT }}/exp/${{ unit.id[:2] }}/${{ unit.id }}
      env: { SP_RUN: "${{ unit.dir }}", SP_UNIT_NUM: "-${{ unit.id }}" }
      setup:
        - "[[ -d ${{ LIST_DIR }} ]] || mkdir -p ${{ LIST_DIR }}"
        - echo ${{ unit.name | quote }} > ${{ LIST_DIR }}/exp_numbers-000-000.txt

workflow:
  max_timeout: ${{ MAX_MINUTES }}m
  preflight:
    - '"$SPFLOW_NODE" ${{ recipe.dir | quote }}/check-configs.mjs "$SPFLOW_TASKS_FILE"'
  on_finish:
    - report=${{ PRODUCTS_ROOT | quote }}/index/run_report.json
    - '! cmp -s "$SPFLOW_REPORT_FILE" "$report" || exit 0'
    - mkdir -p "${report%/*}"
    # ShapePipe's own workflow writes one in another format, which is kept.
    - '[[ ! -e $report || $(head -c 12 "$report") == ''{"workflow":'' ]] || mv "$report" "$report.kept-$(date +%s)"'
    - cp "$SPFLOW_REPORT_FILE" "$report.part"
    - mv "$report.part" "$report"
  env:
    SP_CONFIG: ${{ CONFIG_COPY }}
    SP_EXP: ${{ RUN_ROOT }}/exp
    # ShapePipe forks its own workers; a thread pool or malloc arena in each would multiply the footprint.
    OMP_NUM_THREADS: "1"
    OPENBLAS_NUM_THREADS: "1"
    MKL_NUM_THREADS: "1"
    NUMEXPR_NUM_THREADS: "1"
    MALLOC_ARENA_MAX: "2"
    MALLOC_TRIM_THRESHOLD_: "0"

  templates:
    # One shapepipe_run of the config CONFIG, which writes the folder RUN: output/ and the config's RUN_NAME.
    # It succeeds if it exits 0 and each runner under `floors` has written that many files with the unit's id.
    stage:
      inputs: ["${{ CONFIG_COPY }}/${{ CONFIG }}", "${{ artifacts.SOURCE.path }}"]
      follow_inputs: '(?m)^\s*[#;].*|\$\{?SP_CONFIG\}?/+([^\s,]+)' # files that the config names, outside comments
      script:
        - ${{ SHAPEPIPE_RUN }} -c "$SP_CONFIG"/${{ CONFIG }} -b ${{ task.cpus }}
      products: { run: "${{ RUN }}" }
      reproducible: true # a folder that is made again is as good as the first, so what read that one stays finished
      probes:
        completeness:
          glob: ${{ products.run }}/${{ floor.name }}/output/*${{ unit.id | replace('.', '?') }}*
          reasons:
            logs: ${{ products.run }}/*/logs/process*.log
            patterns:
              - "re:ERROR: .*"
              - re:Not enough stars to interpolate|Bad chi2 for the psf model|Psf model file .* not found
              - At least one random-split catalogue is empty
              - re:ngmix failed for object|Skipping object
    tile_stage: { extends: stage, for_each: tile }
    exposure_stage:
      extends: stage
      for_each: exposure
      # Tiles read the last of an exposure's run folders by name, so an old one must not lie behind RUN.
      setup: ['for old in ${{ RUN }}?*; do [[ ! -e $old ]] || mv "$old" .; done']
      products: { run: { temporary: true } }
      probes: { completeness: { part: '-\d+-(\d+)\.\w+$' } } # the CCD
    # The files that the configs link to. Naming them makes one that is replaced count, by its size and time.
    tile_images:
      env:
        IMAGE_FILE: ${{ artifacts.TILE_IMAGES.path }}/CFIS.${{ unit.id }}.r.fits
        WEIGHT_FILE: ${{ artifacts.TILE_IMAGES.path }}/CFIS.${{ unit.id }}.r.weight.fits.fz
    exposure_images:
      env:
        IMAGE_FILE: ${{ artifacts.EXPOSURE_IMAGES.path }}/${{ unit.name }}.fits.fz
        WEIGHT_FILE: ${{ artifacts.EXPOSURE_IMAGES.path }}/${{ unit.name }}.weight.fits.fz
        FLAG_FILE: ${{ artifacts.EXPOSURE_IMAGES.path }}/${{ unit.name }}.flag.fits.fz
    # Where later configs look for the vignettes.
    reads_vignets: { env: { SP_PSF: "${{ PSF_MODEL }}", NGMIX_VIGNET_DIR: "${{ products.tile_vignets.run }}" } }
    retried: { retries: { count: 2, interval: "${{ RETRY_SECONDS }}", backoff: 2 } }
