# Image simulations with their true PSF. shear_branches.yaml runs the five shear branches as one campaign.
# The names are those of the configs at ShapePipe's commits 7188c5d0 and ccbd1958.
include: [maskless.yaml] # upstream's configs for simulations exist only in that chain

variables:
  CHAIN: image_sims
  CONFIG_SET: { value: cfis_image_sims }
  PSF_MODEL: fake
  TILE_SEPARATOR: "-"
  CCD_SIZE: { description: "Pixels of a trimmed CCD, as xmin,xmax,ymin,ymax", value: "1,2048,1,4612" }
  PSF_DICT: { description: Pickled PSFs of the simulation, value: inputs/psf_dict.pickle, tracked: false }

artifacts:
  MASKS: null
  PSFS: fs://${{ PSF_DICT }}

workflow:
  templates:
    tile_images:
      env:
        IMAGE_FILE: ${{ artifacts.TILE_IMAGES.path }}/CFIS_simu_image-${{ unit.id | replace('.', '-') }}.fits
        WEIGHT_FILE: ${{ artifacts.TILE_IMAGES.path }}/CFIS_simu_weight-${{ unit.id | replace('.', '-') }}.fits
    exposure_images:
      env:
        IMAGE_FILE: ${{ artifacts.EXPOSURE_IMAGES.path }}/simu_image-${{ unit.id }}.fits
        WEIGHT_FILE: ${{ artifacts.EXPOSURE_IMAGES.path }}/simu_weight-${{ unit.id }}.fits
        FLAG_FILE: ${{ artifacts.EXPOSURE_IMAGES.path }}/simu_flag-${{ unit.id }}.fits
  tasks:
    # No PSF is fitted: SExtractor runs alone, for its background images.
    - name: exp_psf
      probes:
        completeness:
          floors: { mask_query_runner: null, setools_runner: null, psfex_runner: null, psfex_interp_runner: null }

    - { name: exp_persist, enabled: false }

    - name: tile_detect
      env: { SP_CCD_SIZE: "${{ CCD_SIZE }}" }

    - name: tile_vignets
      inputs: ["${{ CONFIG_COPY }}/${{ CONFIG }}", "${{ artifacts.SOURCE.path }}", "${{ artifacts.PSFS.path }}"]
      env: { PSF_DICT: "${{ artifacts.PSFS.path }}" }
      probes:
        completeness:
          floors:
            # Some commits run vignetmaker twice and some once, which gives its folder another name.
            vignetmaker_runner_run_1: null
            vignetmaker_runner_run_2: null
            stores:
              glob: ${{ products.run }}/vignetmaker_runner*/output/*${{ unit.id | replace('.', '-') }}.sqlite
              min: 5

    - name: tile_make_cat
      env: { SP_INPUT_MASKS: null }
