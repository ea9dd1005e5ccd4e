# ShapePipe, from a list of tiles to one shape catalogue a tile. docs/shapepipe.md is the guide.
#
#   spflow run -f base.yaml -f nibi.yaml --set CHUNKS=8     on a cluster
#   spflow run -f base.yaml -f demo.yaml                    anywhere, with a stand-in for ShapePipe
#
# This chain draws masks, as ShapePipe did at commits a0311c28 and a1d4dfac. maskless.yaml is the later one.
version: "0.1"
include: [shapepipe/common.yaml] # the folders of tiles and exposures, and the templates

variables:
  # Changing one of these makes finished work stale. If the images have only moved, answer with `spflow accept`.
  INPUT_TILES: { description: Tile images and weights, value: inputs/tiles }
  INPUT_EXPOSURES: { description: Exposure images, value: inputs/exposures }
  CHAIN: data
  PSF_MODEL: psfex
  TILE_SEPARATOR: "."
  PSF_KEEP: { description: What each exposure's archive holds, value: "*.psf validation_psf-*" }
  SEG_VIGNET: "True" # this and the next three are what ShapePipe's own workflow sets
  BLEND_HANDLING: uberseg
  DEFECT_FILL: ""
  DEFECT_WEIGHTING: ""

  # Changing one of these redoes nothing. Configs and source count by their content.
  TILES: { description: Tile list, value: tiles.txt, type: string, tracked: false }
  RUN_DIR: { description: Scratch root of the intermediates, value: run, type: string, tracked: false }
  PRODUCTS_DIR: { description: Durable root of catalogues and state, value: products, type: string, tracked: false }
  BRANCH: { description: Subfolder of both roots, value: "", type: string, tracked: false }
  SHAPEPIPE_DIR: { description: ShapePipe checkout, value: shapepipe, tracked: false }
  SHAPEPIPE_SRC: { description: The Python source that runs, value: "${{ SHAPEPIPE_DIR }}/src", tracked: false }
  STAR_SCRIPT: { value: "${{ SHAPEPIPE_DIR }}/workflow/scripts/star_cats.py", tracked: false }
  CONFIG_DIR: { value: "${{ SHAPEPIPE_DIR }}/workflow/config/${{ CONFIG_SET }}", tracked: false }
  STAR_STORE: { description: Absolute path of the star store, value: "${{ PRODUCTS_ROOT }}/star_cats", tracked: false }
  CHUNKS: { description: ngmix chunks a tile, value: 8, type: integer, tracked: false }
  RETRY_SECONDS: { value: 30, type: integer, tracked: false }
  FIT_REQUESTS: { value: false, type: boolean, tracked: false } # slurm.yaml turns it on
  MAX_MINUTES: { description: Cap on each stage's timeout, value: 720, tracked: false }

campaign: { fit_requests: "${{ FIT_REQUESTS }}" }

workflow:
  name: shapepipe
  tasks:
    # ---- Each tile: fetch it and list its exposures ----
    - name: tile_get_images
      extends: [tile_stage, tile_images, retried]
      variables: { CONFIG: config_tile_Git.ini, RUN: output/run_sp_tile_Git }
      env: { SP_INPUT_TILES: "${{ artifacts.TILE_IMAGES.path }}", SP_RETRIEVE: symlink }
      resources: { cpus: 1, memory: 4000M }
      timeout: 1h
      probes: { completeness: { floors: { get_images_runner: 2 } } }

    - name: tile_uncompress
      extends: tile_stage
      depends_on: [tile_get_images]
      variables: { CONFIG: config_tile_Uz.ini, RUN: output/run_sp_tile_Uz }
      resources: { cpus: 4, memory: 8000M }
      timeout: 1h
      probes: { completeness: { floors: { uncompress_fits_runner: 1 } } }

    - name: tile_find_exposures
      extends: tile_stage
      depends_on: [tile_get_images]
      variables: { CONFIG: config_tile_Fe.ini, RUN: "${{ FIND_RUN }}" }
      resources: { cpus: 1, memory: 2000M }
      timeout: 30m
      products: { run: { read_by: [tile_merge_headers, tile_vignets] } }
      probes: { completeness: { floors: { find_exposures_runner: 1 } } }

    # ---- The whole list: the index, and the stars over its footprint ----
    - name: run_index
      depends_on: [tile_find_exposures]
      allow_failed: true
      backend: local
      operator: driver
      env: { BUILD_INDEX: "${{ recipe.dir }}/shapepipe/build-index.js" }
      script:
        - printf '%s\n' ${{ units.tile | map(attribute='id') | join(' ') }} |
        - '"$SPFLOW_NODE" "$BUILD_INDEX" "$SPFLOW_UPSTREAM_FILE" ${{ products.index | quote }} ${{ products.missing | quote }}'
      products:
        index: { path: "${{ PRODUCTS_ROOT }}/index/run_index.sqlite", persistent: true }
        missing: { path: "${{ PRODUCTS_ROOT }}/index/missing.json", persistent: true }

    - name: star_catalogue
      extends: retried
      inputs: ["${{ artifacts.STARS.path }}"]
      script:
        - printf '%s\n' ${{ units.tile | map(attribute='id') | join(' ') }} |
        - ${{ STAR_CATS }} fetch --tile-list /dev/stdin --store "$STAR_STORE" --manifest ${{ products.manifest | quote }}
      resources: { cpus: 4, memory: 4000M }
      timeout: 12h
      products:
        store: { path: "${{ STAR_STORE }}", persistent: true }
        manifest: ${{ PRODUCTS_ROOT }}/index/star_catalogue.json

    # ---- Each exposure, once however many tiles it covers. Its files go when its last tile has its vignettes ----
    - name: exp_get_images
      extends: [exposure_stage, exposure_images, retried]
      variables: { CONFIG: config_exp_Gie.ini, RUN: output/run_sp_exp_Gie }
      env: { SP_INPUT_EXPOSURES: "${{ artifacts.EXPOSURE_IMAGES.path }}", SP_RETRIEVE: symlink }
      resources: { cpus: 1, memory: 4000M }
      timeout: 1h
      products: { run: { size: 1M } }
      probes: { completeness: { floors: { get_images_runner: 3 } } }

    - name: exp_split
      extends: exposure_stage
      depends_on: [exp_get_images]
      variables: { CONFIG: config_exp_Sp.ini, RUN: output/run_sp_exp_Sp }
      resources: { cpus: 8, memory: 8000M }
      timeout: 2h
      products: { run: { size: 4G } }
      probes: { completeness: { floors: { split_exp_runner: 121 } } } # 3 a CCD, and the headers

    - name: exp_star_cat
      extends: retried
      for_each: exposure
      depends_on: [exp_get_images]
      after: [star_catalogue] # not depends_on: a longer tile list must not redo the exposures
      inputs: ["${{ artifacts.STARS.path }}"]
      reproducible: true
      env: { IMAGES: "${{ products.exp_get_images.run }}/get_images_runner/output" }
      script:
        - ${{ STAR_CATS }} cut --images "$IMAGES" --store "$STAR_STORE" --out "$SP_RUN/star_cat$SP_UNIT_NUM.fits"
        - mkdir star_cat_exp # the mask module needs this one catalogue under each CCD's name
        - for ccd in {0..39}; do ln -s "../star_cat$SP_UNIT_NUM.fits" "star_cat_exp/star_cat$SP_UNIT_NUM-$ccd.fits"; done
      resources: { cpus: 1, memory: 4000M }
      timeout: 10m
      products:
        stars: { path: "star_cat-${{ unit.id }}.fits", temporary: true, size: 2M }
        links: { path: star_cat_exp, temporary: true, size: 1M }
      probes: { completeness: { glob: "star_cat_exp/*${{ unit.id }}*", floors: { links: 40 } } }

    - name: exp_mask
      extends: exposure_stage
      depends_on: [exp_split, exp_star_cat]
      variables: { CONFIG: config_exp_Ma.ini, RUN: output/run_sp_exp_Ma }
      resources: { cpus: 4, memory: 8000M }
      timeout: 2h
      products: { run: { size: 800M } }
      probes: { completeness: { floors: { mask_runner: 40 } } }

    - name: exp_psf
      extends: [exposure_stage, retried]
      depends_on: [exp_split, exp_mask]
      variables: { CONFIG: "config_exp_${{ PSF_MODEL }}.ini", RUN: output/run_sp_exp_SxSePsfPi }
      resources: { cpus: 8, memory: 16000M }
      timeout: 4h
      products: { run: { size: 3G } }
      probes:
        completeness:
          floors:
            sextractor_runner: 120
            setools_runner: { min: 80, glob: "${{ RUN }}/setools_runner/output/rand_split/*${{ unit.id }}*" }
            psfex_runner: 80
            psfex_interp_runner: { min: 40, warn: true } # some CCDs always have too few stars

    - name: exp_persist
      for_each: exposure
      depends_on: [exp_psf]
      backfill: false # an exposure that is already reclaimed is not made again for its archive
      script:
        - ${{ HELPER }}/archive-psf ${{ products.exp_psf.run | quote }} ${{ products.archive | quote }} "$PSF_KEEP"
      resources: { cpus: 1, memory: 2000M }
      timeout: 10m
      products:
        archive:
          { path: "${{ PRODUCTS_ROOT }}/exp/${{ unit.id[:2] }}/${{ unit.id }}/psf/${{ unit.id }}.tar", final: true }

    # ---- Each tile: detect, cut stamps from its own exposures, measure shapes ----
    - name: tile_merge_headers
      extends: tile_stage
      depends_on: [tile_find_exposures, exp_split]
      variables: { CONFIG: config_tile_Mh_exp.ini, RUN: output/run_sp_tile_Mh_exp }
      resources: { cpus: 4, memory: 8000M }
      timeout: 2h
      probes: { completeness: { floors: { merge_headers_runner: 1 } } }

    - name: tile_detect
      extends: [tile_stage, retried]
      depends_on: [tile_get_images, tile_uncompress, tile_merge_headers]
      variables: { CONFIG: config_tile_Sx.ini, RUN: output/run_sp_tile_Sx }
      env: { SP_SEG_VIGNET: "${{ SEG_VIGNET }}", SP_MATCH_CATALOGUE: "" }
      script:
        - ${{ SHAPEPIPE_RUN }} -c "$SP_CONFIG"/${{ CONFIG }} -b ${{ task.cpus }}
        - ${{ COUNT_OBJECTS }} ${{ RUN }}/sextractor_runner/output/sexcat"$SP_UNIT_NUM".fits
      on_adopt: ["ONLY_COUNT=1 ${{ COUNT_OBJECTS }} ${{ RUN }}/sextractor_runner/output/sexcat-*.fits"]
      result: { objects: '^objects: (\d+)' }
      resources: { cpus: 1, memory: 7000M }
      timeout: 20m
      retries: { count: 1 }
      probes: { completeness: { floors: { sextractor_runner: 2 } } }

    - name: tile_vignets
      extends: tile_stage
      depends_on: [tile_uncompress, tile_find_exposures, tile_merge_headers, tile_detect, exp_split, exp_psf]
      after: [exp_persist]
      variables: { CONFIG: config_tile_PiViVi.ini, RUN: output/run_sp_tile_PiViVi }
      env:
        { SP_PSF: "${{ PSF_MODEL }}", SP_VIGNET_OUT: "${{ unit.dir }}/output", NGMIX_VIGNET_DIR: "${{ products.run }}" }
      resources: { cpus: 8, memory: 32000M }
      timeout: 4h # this and ngmix's are for a store on shared disk; node_local.yaml has the short ones
      products: { run: { temporary: true, read_by: [tile_ngmix, tile_make_cat], size: 6G } }
      probes:
        completeness:
          floors:
            interp_runner: { glob: "${{ products.run }}/*_interp_runner/output/*${{ unit.id | replace('.', '-') }}*" }
            vignetmaker_runner_run_1: 1
            vignetmaker_runner_run_2: 5

    - name: tile_ngmix
      extends: [tile_stage, reads_vignets, retried]
      depends_on: [tile_merge_headers, tile_detect, tile_vignets]
      replicas:
        count: ${{ CHUNKS }}
        split: ${{ results.tile_detect.objects }}
        weights: ${{ products.tile_detect.run }}/object_weights.txt # by epochs; COUNT_OBJECTS writes it
      variables: { CONFIG: config_tile_Ng_template.ini, RUN: output/run_sp_tile_ngmix_Ng }
      env:
        SP_NGMIX_CHUNK: ${{ replica.number }}
        NGMIX_ID_MIN: ${{ replica.first }} # later configs call this range NGMIX_ROW_*
        NGMIX_ID_MAX: ${{ replica.last }}
        NGMIX_ROW_MIN: ${{ replica.first }}
        NGMIX_ROW_MAX: ${{ replica.last }}
        SP_WCS_DIR: ${{ products.tile_merge_headers.run }}/merge_headers_runner/output
        SP_BLEND_HANDLING: ${{ BLEND_HANDLING }}
        SP_DEFECT_FILL: ${{ DEFECT_FILL }}
        SP_DEFECT_WEIGHTING: ${{ DEFECT_WEIGHTING }}
      script:
        - ${{ SHAPEPIPE_RUN }} -c "$SP_CONFIG"/${{ CONFIG }} -b ${{ task.cpus }}
        - ${{ HELPER }}/count-shapes ${{ products.run | quote }}/ngmix_runner/output/ngmix"$SP_UNIT_NUM".fits
      result: { measured: '^measured: (\d+)' }
      resources: { cpus: 1, memory: 5000M }
      timeout: 12h
      products: { run: { path: "${{ RUN }}${{ replica.number }}u", temporary: true, size: 10M } }
      probes:
        completeness:
          floors: { ngmix_runner: 1 }
          require: # ngmix skips an object without an error
            shapes: ${{ result.measured is not defined or result.measured > 0 }}
            most_shapes:
              check: ${{ result.measured is not defined or result.measured >= (replica.last - replica.first + 1) / 2 }}
              warn: true

    - name: tile_merge_cats
      extends: tile_stage
      depends_on: [tile_ngmix]
      variables: { CONFIG: config_merge_sep_cats.ini, RUN: output/run_sp_Ms }
      env: { NGMIX_N_CHUNKS: "${{ task.tile_ngmix | length }}" }
      resources: { cpus: 8, memory: 16000M }
      timeout: 10m
      probes: { completeness: { floors: { merge_sep_cats_runner: 1 } } }

    - name: tile_make_cat
      extends: [tile_stage, reads_vignets]
      depends_on: [tile_detect, tile_vignets, tile_merge_cats]
      variables: { CONFIG: config_tile_Mc.ini, RUN: output/run_sp_Mc, FORMAT: fits }
      env: { CATALOGUE: "${{ products.catalogue }}" }
      script:
        - ${{ SHAPEPIPE_RUN }} -c "$SP_CONFIG"/${{ CONFIG }} -b ${{ task.cpus }}
        - mkdir -p "${CATALOGUE%/*}"
        - cp ${{ RUN }}/make_cat_runner/output/final_cat"$SP_UNIT_NUM".${{ FORMAT }} "$CATALOGUE"
      resources: { cpus: 8, memory: 16000M }
      timeout: 15m
      products:
        run: { read_by: [] } # whatever follows reads the copy
        catalogue:
          path: ${{ PRODUCTS_ROOT }}/tiles/${{ unit.id[:2] }}/${{ unit.id }}/final_cat-${{ unit.id }}.${{ FORMAT }}
          final: true
      probes: { completeness: { floors: { make_cat_runner: 1 } } }
