# The shear branches of an image simulation as one campaign. Each branch has its own tiles and exposures, in a subfolder
# of both roots. This file goes after image_sims.yaml:
#
#   spflow run -f base.yaml -f image_sims.yaml -f shear_branches.yaml -f nibi.yaml
variables:
  BRANCHES: { description: The shear branches, value: "1z2z 1p2z 1m2z 1z2p 1z2m", tracked: false }
  INPUT_TILES: { value: inputs }
  INPUT_EXPOSURES: { value: inputs }
  BRANCH_TILES: { description: A branch's folder in INPUT_TILES, value: "{branch}/images/SP_tiles" }
  BRANCH_EXPOSURES: { description: A branch's folder in INPUT_EXPOSURES, value: "{branch}/images/SP_exp" }

campaign:
  units:
    - { name: branch, values: "${{ BRANCHES.split() }}", dir: "${{ RUN_ROOT }}/${{ unit.id }}" }
    - name: tile
      of: branch
      shared: false
      dir: ${{ parent.dir }}/tiles/${{ unit.id[:2] }}/${{ unit.id }}
      env: { SP_EXP: "${{ unit.branch.dir }}/exp" }
    - name: exposure
      shared: branch # the tiles of one branch share an exposure
      dir: ${{ unit.branch.dir }}/exp/${{ unit.id[:2] }}/${{ unit.id }}
      env: { SP_EXP: "${{ unit.branch.dir }}/exp" }

workflow:
  templates:
    tile_images:
      env:
        IMAGE_FILE: ${{ artifacts.TILE_IMAGES.path }}/${{ BRANCH_TILES.replace('{branch}', unit.branch.id) }}/CFIS_simu_image-${{ unit.id | replace('.', '-') }}.fits
        WEIGHT_FILE: ${{ artifacts.TILE_IMAGES.path }}/${{ BRANCH_TILES.replace('{branch}', unit.branch.id) }}/CFIS_simu_weight-${{ unit.id | replace('.', '-') }}.fits
    exposure_images:
      env:
        IMAGE_FILE: ${{ artifacts.EXPOSURE_IMAGES.path }}/${{ BRANCH_EXPOSURES.replace('{branch}', unit.branch.id) }}/simu_image-${{ unit.id }}.fits
        WEIGHT_FILE: ${{ artifacts.EXPOSURE_IMAGES.path }}/${{ BRANCH_EXPOSURES.replace('{branch}', unit.branch.id) }}/simu_weight-${{ unit.id }}.fits
        FLAG_FILE: ${{ artifacts.EXPOSURE_IMAGES.path }}/${{ BRANCH_EXPOSURES.replace('{branch}', unit.branch.id) }}/simu_flag-${{ unit.id }}.fits
  tasks:
    - name: tile_get_images
      env:
        SP_INPUT_TILES: ${{ artifacts.TILE_IMAGES.path }}/${{ BRANCH_TILES.replace('{branch}', unit.branch.id) }}

    - name: exp_get_images
      env:
        SP_INPUT_EXPOSURES: ${{ artifacts.EXPOSURE_IMAGES.path }}/${{ BRANCH_EXPOSURES.replace('{branch}', unit.branch.id) }}

    - { name: run_index, enabled: false } # its tables have one row for a tile id

    - name: tile_make_cat
      products:
        catalogue:
          path: ${{ PRODUCTS_ROOT }}/${{ unit.branch.id }}/tiles/${{ unit.id[:2] }}/${{ unit.id }}/final_cat-${{ unit.id }}.${{ FORMAT }}
