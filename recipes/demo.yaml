# Runs base.yaml over a made-up survey with a stand-in for ShapePipe, which needs only bash and measures nothing.
#
#   spflow run -f base.yaml -f demo.yaml
#
# It only sets paths and commands, so it goes after any other fragment.
variables:
  SHAPEPIPE_DIR: { value: "${{ recipe.dir }}/shapepipe/stand-in" }
  CONFIG_DIR: { value: "${{ SHAPEPIPE_DIR }}/config${{ '' if CHAIN == 'data' else '-later' }}" }
  TILES: { value: "${{ SHAPEPIPE_DIR }}/survey/tiles.txt" }
  INPUT_TILES: { value: "${{ SHAPEPIPE_DIR }}/survey" }
  INPUT_EXPOSURES: { value: "${{ INPUT_TILES }}" }
  BRANCH_TILES: { value: . }
  BRANCH_EXPOSURES: { value: . }
  INPUT_MASKS: { value: "${{ SHAPEPIPE_DIR }}/survey" }
  PSF_DICT: { value: "${{ SHAPEPIPE_DIR }}/survey/psf_dict.pickle", tracked: false }
  STAR_SCRIPT: { value: "${{ SHAPEPIPE_DIR }}/star_cats" }
  SHAPEPIPE_SRC: { value: "${{ SHAPEPIPE_DIR }}/src" }
  SHAPEPIPE_RUN: { value: "bash ${{ artifacts.SOURCE.path | quote }}/shapepipe_run" }
  STAR_CATS: { value: "bash ${{ artifacts.SHAPEPIPE.path | quote }}/star_cats" }
  RETRY_SECONDS: { value: 0 }
  # Each is used only if the file exists. Editing either redoes nothing.
  FAULTS_FILE: { value: "${{ workspace.dir }}/faults.txt", tracked: false }
  TRACE_FILE: { value: "${{ workspace.dir }}/trace.jsonl", tracked: false }

workflow:
  env:
    STAND_IN_CHAIN: ${{ CHAIN }}
    STAND_IN_FAULTS: ${{ FAULTS_FILE }}
    STAND_IN_TRACE: ${{ TRACE_FILE }}
