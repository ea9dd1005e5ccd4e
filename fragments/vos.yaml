# Downloads the images from VOSpace instead of linking to local copies. It needs ~/.ssl/cadcproxy.pem.
variables:
  INPUT_TILES: { value: "vos:cfis/tiles_DR5" }
  INPUT_EXPOSURES: { value: "vos:cfis/pitcairn" }

artifacts:
  TILE_IMAGES: null
  EXPOSURE_IMAGES: null

# Each image is now a downloaded file and a link to it.
workflow:
  templates:
    tile_images: { env: { IMAGE_FILE: null, WEIGHT_FILE: null } }
    exposure_images: { env: { IMAGE_FILE: null, WEIGHT_FILE: null, FLAG_FILE: null } }
  tasks:
    - name: tile_get_images
      env: { SP_INPUT_TILES: "${{ INPUT_TILES }}", SP_RETRIEVE: vos }
      probes: { completeness: { floors: { get_images_runner: 4 } } }

    - name: exp_get_images
      env: { SP_INPUT_EXPOSURES: "${{ INPUT_EXPOSURES }}", SP_RETRIEVE: vos }
      products: { run: { size: 1G } }
      probes: { completeness: { floors: { get_images_runner: 6 } } }
