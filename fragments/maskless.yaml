# ShapePipe's later chain, which looks objects up in healsparse sky maps and so draws no masks and needs no stars.
# The names are those of the configs at ShapePipe's commits 02d0be4f and 147f42d5.
variables:
  CHAIN: maskless
  INPUT_MASKS: { description: Folder of the healsparse maps, value: inputs/masks }
  INPUT_CATALOGUES:
    description: Absolute path or vos address of the catalogues that detections are joined to; empty for none
    value: ""
  STAR_CATS: { value: "" }

artifacts:
  STARS: null
  MASKS: { uri: "fs://${{ INPUT_MASKS }}", track_location: true }

workflow:
  tasks:
    - { name: star_catalogue, enabled: false }
    - { name: exp_star_cat, enabled: false }
    - { name: exp_mask, enabled: false }

    - name: exp_psf
      depends_on: [exp_split]
      variables: { RUN: output/run_sp_exp_SxSePsf }
      probes: { completeness: { floors: { mask_query_runner: 40 } } }

    - name: tile_get_catalogue
      extends: [tile_stage, retried]
      enabled: ${{ INPUT_CATALOGUES != '' }}
      required_by: [tile_detect]
      variables: { CONFIG: config_tile_Gic.ini, RUN: output/run_sp_tile_Gic }
      env:
        SP_INPUT_CATALOGUES: ${{ INPUT_CATALOGUES }}
        SP_RETRIEVE_CATALOGUES: ${{ 'vos' if INPUT_CATALOGUES.startswith('vos:') else 'symlink' }}
      resources: { cpus: 1, memory: 4000M }
      timeout: 1h
      probes: { completeness: { floors: { get_images_runner: 1 } } }

    - name: tile_detect
      variables: { MATCH: output/run_sp_tile_Gic/get_images_runner/output/CFIS_cat }
      env:
        SP_MATCH_CATALOGUE: "{% if INPUT_CATALOGUES %}${{ unit.dir }}/${{ MATCH }}-${{ unit.id | replace('.', '-') }}.cat{% endif %}"

    - name: tile_vignets
      variables: { CONFIG: "config_tile_PiViVi_${{ PSF_MODEL }}.ini" }

    - name: tile_merge_cats
      variables: { CONFIG: config_tile_Ms.ini, RUN: output/run_sp_tile_Ms }

    - name: tile_make_cat
      variables: { RUN: output/run_sp_tile_Mc }
      env: { SP_INPUT_MASKS: "${{ artifacts.MASKS.path }}" }
