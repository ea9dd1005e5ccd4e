# ShapePipe, from a list of tiles to one shape catalogue a tile. docs/shapepipe.md is the guide.
#
#   spflow run -f base.yaml -f nibi.yaml --set CHUNKS=8     on a cluster
#   spflow run -f base.yaml -f demo.yaml                    anywhere, with a stand-in for ShapePipe
#
# A stage is one shapepipe_run on one tile or exposure. It depends on the stages whose files it reads, and
# succeeds when it exits 0 and every runner has written its floor of files.
version: "0.1"

variables:
  # `tracked: false`: changing the value redoes no finished work.
  TILES: { description: Tile list, value: tiles.txt, type: string, tracked: false }
  RUN_DIR: { description: Scratch root of the intermediates, value: run, type: string, tracked: false }
  PRODUCTS_DIR: { description: Durable root of catalogues and state, value: products, type: string, tracked: false }
  BRANCH: { description: Subfolder of both roots, value: "", type: string, tracked: false }
  INPUT_TILES: { description: Tile images and weights, value: inputs/tiles, tracked: false }
  INPUT_EXPOSURES: { description: Exposure images, value: inputs/exposures, tracked: false }
  SHAPEPIPE_DIR: { description: ShapePipe checkout, value: shapepipe, tracked: false }
  CONFIG_DIR:
    value: ${{ SHAPEPIPE_DIR }}/workflow/config/${{ 'cfis_image_sims' if CHAIN == 'image_sims' else 'cfis' }}
    tracked: false
  STAR_STORE: { description: Absolute path of the star store, value: "${{ PRODUCTS_ROOT }}/star_cats", tracked: false }
  CHUNKS: { description: ngmix chunks a tile, value: 8, type: integer, tracked: false }
  RETRY_SECONDS: { value: 30, type: integer, tracked: false }
  MAX_MINUTES: { description: Cap on each stage's timeout, value: 720, tracked: false }

  # Commands
  SHAPEPIPE_RUN: { value: shapepipe_run, tracked: false }
  STAR_CATS: { value: "python ${{ artifacts.SHAPEPIPE.path | quote }}/workflow/scripts/star_cats.py", tracked: false }
  COUNT_OBJECTS: { value: "bash ${{ artifacts.HELPERS.path | quote }}/count-objects", tracked: false }

  # What sets survey data apart from simulations
  CHAIN: data
  PSF_MODEL: psfex
  TILE_SEPARATOR: "."

  # Derived: the two roots as absolute paths, and the folder in which ShapePipe keeps a list of exposures
  RUN_ROOT:
    value: ${{ '' if RUN_DIR[0] == '/' else workspace.dir ~ '/' }}${{ RUN_DIR }}${{ BRANCH and '/' ~ BRANCH }}
    tracked: false
  PRODUCTS_ROOT:
    value: ${{ '' if PRODUCTS_DIR[0] == '/' else workspace.dir ~ '/' }}${{ PRODUCTS_DIR }}${{ BRANCH and '/' ~ BRANCH }}
    tracked: false
  FIND_RUN: output/run_sp_tile_Fe
  LIST_DIR: ${{ FIND_RUN }}/find_exposures_runner/output

artifacts:
  SHAPEPIPE: { uri: "fs://${{ SHAPEPIPE_DIR }}" }
  CONFIGS: { uri: "fs://${{ CONFIG_DIR }}", freeze: true }
  HELPERS: { uri: "fs://${{ recipe.dir }}/shapepipe/helpers", freeze: true }
  TILE_IMAGES: { uri: "fs://${{ INPUT_TILES }}" }
  EXPOSURE_IMAGES: { uri: "fs://${{ INPUT_EXPOSURES }}" }

# A site fragment adds its own default backend and operator. The index is always written by the driver.
backends:
  local: { type: local }
operators:
  driver: { type: bash }

campaign:
  state_dir: ${{ PRODUCTS_ROOT }}/.spflow
  units:
    - name: tile
      file: ${{ TILES }}
      id: '^\d{3}\.\d{3}$'
      dir: ${{ RUN_ROOT }}/tiles/${{ unit.id[:2] }}/${{ unit.id }}
      # For the map of report --html. Tile XXX.YYY lies at RA cos(Dec) = XXX / 2 and Dec = YYY / 2 - 90, in degrees.
      position: ["${{ unit.id[:3] | int / 2 }}", "${{ unit.id[4:] | int / 2 - 90 }}"]
      env:
        SP_RUN: ${{ unit.dir }}
        SP_UNIT_NUM: -${{ unit.id | replace('.', '-') }}
        # The exposure store already has the shape that the modules search, so no forest of links is built.
        SP_EXP: ${{ RUN_ROOT }}/exp
      setup:
        - "[[ -d output ]] || mkdir -p output"
        - echo ${{ unit.id | replace('.', TILE_SEPARATOR) | quote }} > tile_numbers.txt

    - name: exposure
      of: tile
      listed_by: tile_find_exposures
      file: ${{ parent.dir }}/${{ LIST_DIR }}/exp_numbers-${{ parent.id | replace('.', '-') }}.txt
      id: '^\d+' # the id of 2605805p is 2605805
      dir: ${{ RUN_ROOT }}/exp/${{ unit.id[:2] }}/${{ unit.id }}
      env:
        SP_RUN: ${{ unit.dir }}
        SP_UNIT_NUM: -${{ unit.id }}
      setup:
        - "[[ -d ${{ LIST_DIR }} ]] || mkdir -p ${{ LIST_DIR }}"
        - echo ${{ unit.name | quote }} > ${{ LIST_DIR }}/exp_numbers-000-000.txt

workflow:
  name: shapepipe
  env:
    SP_CONFIG: ${{ artifacts.CONFIGS.path }}
    # ShapePipe forks its own workers; a thread pool or malloc arena in each would multiply the footprint.
    OMP_NUM_THREADS: "1"
    OPENBLAS_NUM_THREADS: "1"
    MKL_NUM_THREADS: "1"
    NUMEXPR_NUM_THREADS: "1"
    MALLOC_ARENA_MAX: "2"
    MALLOC_TRIM_THRESHOLD_: "0"

  # CONFIG is a stage's file in the config folder, and RUN is output/ plus that file's RUN_NAME.
  # The first stage to use a shared piece names it (&name); the others repeat it (*name).
  tasks:
    # ---- Each tile: fetch it and list its exposures ----

    - name: tile_get_images
      for_each: tile
      variables: { CONFIG: config_tile_Git.ini, RUN: output/run_sp_tile_Git }
      inputs: [&config "${{ artifacts.CONFIGS.path }}/${{ CONFIG }}"]
      env: { SP_INPUT_TILES: "${{ artifacts.TILE_IMAGES.path }}", SP_RETRIEVE: symlink }
      script:
        - &shapepipe ${{ SHAPEPIPE_RUN }} -c "$SP_CONFIG"/${{ CONFIG }} -b ${{ task.cpus }}
      resources: { cpus: 1, memory: 4000M }
      timeout: ${{ [60, MAX_MINUTES] | min }}m
      retries: &twice { count: 2, interval: "${{ RETRY_SECONDS }}", backoff: 2 }
      products:
        run: { path: "${{ RUN }}" }
      probes:
        completeness:
          floors:
            get_images_runner: { glob: "${{ RUN }}/get_images_runner/output/*", min: 2 }
          reasons: &reasons
            logs: ["${{ RUN }}/*/logs/process*.log"]
            patterns: &patterns
              - "re:ERROR: .*"
              # ShapePipe drops a CCD with one of these lines and no error.
              - Not enough stars to interpolate the psf
              - Bad chi2 for the psf model
              - re:Psf model file .* not found
              - At least one random-split catalogue is empty

    - name: tile_uncompress
      for_each: tile
      depends_on: [tile_get_images]
      variables: { CONFIG: config_tile_Uz.ini, RUN: output/run_sp_tile_Uz }
      inputs: [*config]
      script: [*shapepipe]
      resources: { cpus: 4, memory: 8000M }
      timeout: ${{ [60, MAX_MINUTES] | min }}m
      products:
        run: { path: "${{ RUN }}" }
      probes:
        completeness:
          floors:
            uncompress_fits_runner: { glob: "${{ RUN }}/uncompress_fits_runner/output/*", min: 1 }
          reasons: *reasons

    - name: tile_find_exposures
      for_each: tile
      depends_on: [tile_get_images]
      variables: { CONFIG: config_tile_Fe.ini, RUN: "${{ FIND_RUN }}" }
      inputs: [*config]
      script: [*shapepipe]
      resources: { cpus: 1, memory: 2000M }
      timeout: ${{ [30, MAX_MINUTES] | min }}m
      products:
        run: { path: "${{ RUN }}", read_by: [tile_merge_headers, tile_vignets] }
      probes:
        completeness:
          floors:
            find_exposures_runner: { glob: "${{ RUN }}/find_exposures_runner/output/*", min: 1 }
          reasons: *reasons

    # ---- The whole list: the index, and the stars over its footprint ----

    - name: run_index
      depends_on: [tile_find_exposures]
      allow_failed: true
      backend: local
      operator: driver
      env:
        BUILD_INDEX: ${{ recipe.dir }}/shapepipe/build-index.js
        INDEX: ${{ products.index }}
        MISSING: ${{ products.missing }}
      script:
        - &tiles tiles=(${{ units.tile | map(attribute='id') | map('quote') | join(' ') }})
        - printf '%s\n' "${tiles[@]}" | "$SPFLOW_NODE" "$BUILD_INDEX" "$SPFLOW_UPSTREAM_FILE" "$INDEX" "$MISSING"
      products:
        index: { path: "${{ PRODUCTS_ROOT }}/index/run_index.sqlite", persistent: true }
        missing: { path: "${{ PRODUCTS_ROOT }}/index/missing.json", final: true }

    - name: star_catalogue
      env: { STORE: "${{ products.store }}", MANIFEST: "${{ products.manifest }}" }
      script:
        - *tiles
        - printf '%s\n' "${tiles[@]}" | ${{ STAR_CATS }} fetch --tile-list /dev/stdin --store "$STORE" --manifest "$MANIFEST"
      resources: { cpus: 4, memory: 4000M }
      timeout: ${{ [720, MAX_MINUTES] | min }}m
      retries: *twice
      products:
        store: { path: "${{ STAR_STORE }}", persistent: true }
        manifest: { path: "${{ PRODUCTS_ROOT }}/index/star_catalogue.json" }

    # ---- Each exposure, once however many tiles it covers. Its files go when its last tile has its vignettes ----

    - name: exp_get_images
      for_each: exposure
      variables: { CONFIG: config_exp_Gie.ini, RUN: output/run_sp_exp_Gie }
      inputs: [*config]
      env: { SP_INPUT_EXPOSURES: "${{ artifacts.EXPOSURE_IMAGES.path }}", SP_RETRIEVE: symlink }
      script: [*shapepipe]
      resources: { cpus: 1, memory: 4000M }
      timeout: ${{ [60, MAX_MINUTES] | min }}m
      retries: *twice
      products:
        run: { path: "${{ RUN }}", temporary: true, size: 1M }
      probes:
        completeness:
          floors:
            get_images_runner: { glob: "${{ RUN }}/get_images_runner/output/*", min: 3 }
          reasons: *reasons

    - name: exp_split
      for_each: exposure
      depends_on: [exp_get_images]
      variables: { CONFIG: config_exp_Sp.ini, RUN: output/run_sp_exp_Sp }
      inputs: [*config]
      script: [*shapepipe]
      resources: { cpus: 8, memory: 8000M }
      timeout: ${{ [120, MAX_MINUTES] | min }}m
      products:
        run: { path: "${{ RUN }}", temporary: true, size: 4G }
      probes:
        completeness:
          floors:
            split_exp_runner: { glob: "${{ RUN }}/split_exp_runner/output/*", min: 121 } # 3 a CCD, and the headers
          part: &ccd '-\d+-(\d+)\.\w+$'
          reasons: *reasons

    - name: exp_star_cat
      for_each: exposure
      depends_on: [exp_get_images]
      after: [star_catalogue] # not depends_on: a longer tile list must not redo the exposures
      env:
        IMAGES: ${{ products.exp_get_images.run }}/get_images_runner/output
        STORE: ${{ STAR_STORE }}
      script:
        - ${{ STAR_CATS }} cut --images "$IMAGES" --store "$STORE" --out "$SP_RUN/star_cat$SP_UNIT_NUM.fits"
        # The mask module pairs its inputs by number, so it needs this one catalogue under each CCD's name.
        - mkdir star_cat_exp
        - for ccd in {0..39}; do ln -s "../star_cat$SP_UNIT_NUM.fits" "star_cat_exp/star_cat$SP_UNIT_NUM-$ccd.fits"; done
      resources: { cpus: 1, memory: 4000M }
      timeout: ${{ [10, MAX_MINUTES] | min }}m
      retries: *twice
      products:
        stars: { path: "star_cat-${{ unit.id }}.fits", temporary: true, size: 2M }
        links: { path: star_cat_exp, temporary: true, size: 1M }
      probes:
        completeness:
          floors:
            links: { glob: "star_cat_exp/*", min: 40 }

    - name: exp_mask
      for_each: exposure
      depends_on: [exp_split, exp_star_cat]
      variables: { CONFIG: config_exp_Ma.ini, RUN: output/run_sp_exp_Ma }
      inputs:
        - *config
        - ${{ artifacts.CONFIGS.path }}/config_onthefly.mask
        - ${{ artifacts.CONFIGS.path }}/mask_default
      script: [*shapepipe]
      resources: { cpus: 4, memory: 8000M }
      timeout: ${{ [120, MAX_MINUTES] | min }}m
      products:
        run: { path: "${{ RUN }}", temporary: true, size: 800M }
      probes:
        completeness:
          floors:
            mask_runner: { glob: "${{ RUN }}/mask_runner/output/*", min: 40 }
          part: *ccd
          reasons: *reasons

    - name: exp_psf
      for_each: exposure
      depends_on: [exp_split, exp_mask]
      variables: { CONFIG: "config_exp_${{ PSF_MODEL }}.ini", RUN: output/run_sp_exp_SxSePsfPi }
      inputs:
        - *config
        - ${{ artifacts.CONFIGS.path }}/default_exp.sex
        - ${{ artifacts.CONFIGS.path }}/default.param
        - ${{ artifacts.CONFIGS.path }}/default.conv
        - ${{ artifacts.CONFIGS.path }}/star_selection.setools
        - ${{ artifacts.CONFIGS.path }}/default.psfex
      script: [*shapepipe]
      resources: { cpus: 8, memory: 16000M }
      timeout: ${{ [240, MAX_MINUTES] | min }}m
      retries: *twice
      products:
        run: { path: "${{ RUN }}", temporary: true, size: 3G }
      probes:
        completeness:
          floors:
            sextractor_runner: { glob: "${{ RUN }}/sextractor_runner/output/*", min: 120 }
            setools_runner: { glob: "${{ RUN }}/setools_runner/output/rand_split/*", min: 80 }
            psfex_runner: { glob: "${{ RUN }}/psfex_runner/output/*", min: 80 }
            # Sparse CCDs have too few stars, so some loss is normal here.
            psfex_interp_runner: { glob: "${{ RUN }}/psfex_interp_runner/output/*", min: 40, warn: true }
          part: *ccd
          reasons: *reasons

    # ---- Each tile: detect, cut stamps from its own exposures, measure shapes ----

    - name: tile_merge_headers
      for_each: tile
      depends_on: [tile_find_exposures, exp_split]
      variables: { CONFIG: config_tile_Mh_exp.ini, RUN: output/run_sp_tile_Mh_exp }
      inputs: [*config]
      script: [*shapepipe]
      resources: { cpus: 4, memory: 8000M }
      timeout: ${{ [120, MAX_MINUTES] | min }}m
      products:
        run: { path: "${{ RUN }}" }
      probes:
        completeness:
          floors:
            merge_headers_runner: { glob: "${{ RUN }}/merge_headers_runner/output/*", min: 1 }
          reasons: *reasons

    - name: tile_detect
      for_each: tile
      depends_on: [tile_get_images, tile_uncompress, tile_merge_headers]
      variables: { CONFIG: config_tile_Sx.ini, RUN: output/run_sp_tile_Sx }
      inputs:
        - *config
        - ${{ artifacts.CONFIGS.path }}/default_tile.sex
        - ${{ artifacts.CONFIGS.path }}/default_noimaflags.param
        - ${{ artifacts.CONFIGS.path }}/default.conv
      script:
        - *shapepipe
        - ${{ COUNT_OBJECTS }} ${{ RUN }}/sextractor_runner/output/sexcat"$SP_UNIT_NUM".fits
      result: { objects: '^objects: (\d+)' }
      resources: { cpus: 8, memory: 16000M }
      timeout: ${{ [180, MAX_MINUTES] | min }}m
      products:
        run: { path: "${{ RUN }}" }
      probes:
        completeness:
          floors:
            sextractor_runner: { glob: "${{ RUN }}/sextractor_runner/output/*", min: 2 }
          reasons: *reasons

    - name: tile_vignets
      for_each: tile
      depends_on: [tile_uncompress, tile_find_exposures, tile_merge_headers, tile_detect, exp_split, exp_psf]
      variables: { CONFIG: config_tile_PiViVi.ini, RUN: output/run_sp_tile_PiViVi }
      inputs: [*config]
      env: { NGMIX_VIGNET_DIR: "${{ products.run }}" } # not RUN, since node_local.yaml moves the store
      script: [*shapepipe]
      resources: { cpus: 16, memory: 32000M }
      timeout: ${{ [240, MAX_MINUTES] | min }}m
      products:
        run: { path: "${{ RUN }}", temporary: true, read_by: [tile_ngmix, tile_make_cat], size: 6G }
      probes:
        completeness:
          floors:
            interp_runner: { glob: "${{ products.run }}/${{ PSF_MODEL }}_interp_runner/output/*", min: 1 }
            vignetmaker_runner_run_1: { glob: "${{ products.run }}/vignetmaker_runner_run_1/output/*", min: 1 }
            vignetmaker_runner_run_2: { glob: "${{ products.run }}/vignetmaker_runner_run_2/output/*", min: 5 }
          reasons: *reasons

    - name: tile_ngmix
      for_each: tile
      depends_on: [tile_merge_headers, tile_detect, tile_vignets]
      # Closed ranges that hold each object once. None is empty, which ngmix would read as "no limit".
      replicas: { count: "${{ CHUNKS }}", split: "${{ results.tile_detect.objects }}" }
      variables: { CONFIG: config_tile_Ng_template.ini, RUN: output/run_sp_tile_ngmix_Ng } # then <chunk>u
      inputs: [*config]
      env:
        SP_NGMIX_CHUNK: ${{ replica.number }}
        NGMIX_ID_MIN: ${{ replica.first }}
        NGMIX_ID_MAX: ${{ replica.last }}
      script: [*shapepipe]
      resources: { cpus: 4, memory: 14000M }
      timeout: ${{ [720, MAX_MINUTES] | min }}m
      retries: *twice
      products:
        run: { path: "${{ RUN }}${{ replica.number }}u", temporary: true, size: 10M }
      probes:
        completeness:
          floors:
            ngmix_runner: { glob: "${{ RUN }}${{ replica.number }}u/ngmix_runner/output/*", min: 1 }
          reasons: { logs: ["${{ RUN }}${{ replica.number }}u/*/logs/process*.log"], patterns: *patterns }

    - name: tile_merge_cats
      for_each: tile
      depends_on: [tile_ngmix]
      variables: { CONFIG: config_merge_sep_cats.ini, RUN: output/run_sp_Ms }
      inputs: [*config]
      env: { NGMIX_N_CHUNKS: "${{ task.tile_ngmix | length }}" }
      script: [*shapepipe]
      resources: { cpus: 8, memory: 16000M }
      timeout: ${{ [120, MAX_MINUTES] | min }}m
      products:
        run: { path: "${{ RUN }}" }
      probes:
        completeness:
          floors:
            merge_sep_cats_runner: { glob: "${{ RUN }}/merge_sep_cats_runner/output/*", min: 1 }
          reasons: *reasons

    - name: tile_make_cat
      for_each: tile
      depends_on: [tile_detect, tile_vignets, tile_merge_cats]
      variables: { CONFIG: config_tile_Mc.ini, RUN: output/run_sp_Mc, FORMAT: fits }
      inputs: [*config]
      env: { CATALOGUE: "${{ products.catalogue }}" }
      script:
        - *shapepipe
        - mkdir -p "${CATALOGUE%/*}"
        - cp ${{ RUN }}/make_cat_runner/output/final_cat"$SP_UNIT_NUM".${{ FORMAT }} "$CATALOGUE"
      resources: { cpus: 8, memory: 16000M }
      timeout: ${{ [120, MAX_MINUTES] | min }}m
      products:
        run: { path: "${{ RUN }}", read_by: [] } # whatever follows reads the copy
        catalogue:
          path: ${{ PRODUCTS_ROOT }}/tiles/${{ unit.id[:2] }}/${{ unit.id }}/final_cat-${{ unit.id }}.${{ FORMAT }}
          final: true
      probes:
        completeness:
          floors:
            make_cat_runner: { glob: "${{ RUN }}/make_cat_runner/output/*", min: 1 }
          reasons: *reasons
