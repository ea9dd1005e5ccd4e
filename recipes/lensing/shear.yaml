# Weak lensing with GalSim, SExtractor, PSFEx and ngmix, from simulated exposures to a measured shear. The first run
# builds environment.yml with micromamba, mamba or conda. docs/lensing.md is the guide.
#
#   spflow run -f lensing/shear.yaml
#   spflow run -f lensing/shear.yaml -f slurm.yaml --set NODE_CPUS=8 --set NODE_MEMORY=8G
version: "0.1"

variables:
  G1: { description: True shear along the axes, value: 0.05, type: float }
  G2: { description: True shear along the diagonals, value: -0.02, type: float }
  SHAPE_NOISE:
    { description: Scatter of the galaxies' own shapes (real ones have about 0.25), value: 0.02, type: float }
  SEED: { description: Picks the sky and the seeing, value: 1, type: integer }
  MIN_STARS: { description: Fewest stars for a CCD's PSF model, value: 25, type: integer }
  ENVIRONMENT:
    {
      description: Conda file; empty for the programs on the PATH,
      value: "${{ recipe.dir }}/environment.yml",
      type: string,
    }
  # `tracked: false`: changing the value redoes no finished work.
  TILES: { description: Tile list, value: "${{ recipe.dir }}/tiles.txt", type: string, tracked: false }
  CHUNKS: { description: ngmix chunks a tile, value: 2, type: integer, tracked: false }

# Frozen: a run uses its own copy, so these can be edited while it goes on.
artifacts:
  CODE: { uri: "fs://${{ recipe.dir }}/code", freeze: true, tracked: false }
  CONFIG: { uri: "fs://${{ recipe.dir }}/config", freeze: true, tracked: false }

campaign:
  units:
    - name: tile
      file: ${{ TILES }}
      id: '^\d{3}\.\d{3}$'
      dir: run/tiles/${{ unit.id }}
      position: ["${{ unit.id[:3] }}", "${{ unit.id[4:] }}"] # for the map in report --html
    - name: exposure # made once, however many tiles it covers
      of: tile
      shared: true
      listed_by: find
      file: ${{ parent.dir }}/exposures.txt
      dir: run/exposures/${{ unit.id }}

workflow:
  name: lensing
  conda: ${{ ENVIRONMENT }}
  env:
    OMP_NUM_THREADS: "1"
    OPENBLAS_NUM_THREADS: "1"
    NUMBA_NUM_THREADS: "1"
    PYTHONDONTWRITEBYTECODE: "1"

  # Each task lists the files that it runs under `inputs`, so editing one redoes that task and what follows it.
  tasks:
    - name: find
      for_each: tile
      inputs: ["${{ artifacts.CODE.path }}/find_exposures.py", &survey "${{ artifacts.CODE.path }}/survey.py"]
      script: ['python "$CODE/find_exposures.py" ${{ unit.id }} > exposures.txt']

    # ---- Each exposure. Its files go when the last tile that it covers has its stamps ----

    - name: draw # the only task that is told the shear
      for_each: exposure
      inputs: ["${{ artifacts.CODE.path }}/draw_exposure.py", "${{ artifacts.CODE.path }}/truth.py", *survey]
      env: { G1: "${{ G1 }}", G2: "${{ G2 }}", SHAPE_NOISE: "${{ SHAPE_NOISE }}", SEED: "${{ SEED }}" }
      script: ['python "$CODE/draw_exposure.py" ${{ unit.id }} images']
      products:
        images: { path: images, temporary: true, size: 3M }
      probes:
        completeness:
          floors:
            images: { glob: "images/ccd-*.fits", min: 4 }
          part: &ccd 'ccd-(\d)\.'

    - name: psf
      for_each: exposure
      depends_on: [draw]
      inputs:
        - ${{ artifacts.CONFIG.path }}/stars.sex
        - ${{ artifacts.CONFIG.path }}/stars.param
        - ${{ artifacts.CONFIG.path }}/stars.psfex
        - ${{ artifacts.CODE.path }}/vet_models.py
      script:
        - mkdir psf
        - ln -s "$CONFIG" psf/config # SExtractor cannot read a path that holds a space
        - |
          for ccd in ccd-{1..4}; do
            sex images/$ccd.fits -c psf/config/stars.sex -PARAMETERS_NAME psf/config/stars.param -CATALOG_NAME psf/$ccd.cat
            psfex psf/$ccd.cat -c psf/config/stars.psfex
          done
        - python "$CODE/vet_models.py" ${{ MIN_STARS }} psf/*.psf
      products:
        models: { path: psf, temporary: true, size: 2M }
      probes:
        completeness:
          floors:
            stars: { glob: "psf/ccd-*.cat", min: 4 }
            models: { glob: "psf/ccd-*.psf", min: 4, warn: true } # a lost CCD costs epochs, not the exposure
          part: *ccd
          reasons: { logs: "psf/*.log", patterns: [Too few stars] }

    # ---- Each tile ----

    - name: detect
      for_each: tile
      depends_on: [draw] # of this tile's exposures, and no others
      inputs:
        - ${{ artifacts.CODE.path }}/coadd.py
        - &ccds ${{ artifacts.CODE.path }}/ccds.py
        - *survey
        - ${{ artifacts.CONFIG.path }}/tile.sex
        - ${{ artifacts.CONFIG.path }}/tile.param
      script:
        - &exposures exposures=(${{ units.exposure | map(attribute='dir') | map('quote') | join(' ') }})
        - mkdir coadd
        - ln -s "$CONFIG" coadd/config
        - python "$CODE/coadd.py" ${{ unit.id }} "${exposures[@]}"
        - sex coadd/image.fits -c coadd/config/tile.sex -PARAMETERS_NAME coadd/config/tile.param
          -WEIGHT_IMAGE coadd/weight.fits -CATALOG_NAME coadd/detections.fits
      products:
        coadd: { path: coadd, temporary: true, size: 3M }

    - name: stamps
      for_each: tile
      depends_on: [detect, draw, psf]
      inputs: ["${{ artifacts.CODE.path }}/cut_stamps.py", *ccds, *survey]
      script:
        - *exposures
        - python "$CODE/cut_stamps.py" ${{ unit.id }} coadd/detections.fits stamps.fits "${exposures[@]}"
      result: { galaxies: '^galaxies: (\d+)' }
      products:
        stamps: { path: stamps.fits, temporary: true, read_by: [fit], size: 2M }

    - name: fit
      for_each: tile
      depends_on: [stamps]
      replicas: { count: "${{ CHUNKS }}", split: "${{ results.stamps.galaxies }}" }
      inputs: ["${{ artifacts.CODE.path }}/fit_shapes.py", &metacal "${{ artifacts.CODE.path }}/metacal.py", *survey]
      script:
        - python "$CODE/fit_shapes.py" stamps.fits ${{ replica.first }} ${{ replica.last }} chunk-${{ replica.number }}.fits
      resources: { cpus: 1, memory: 1G }
      products:
        chunk: { path: "chunk-${{ replica.number }}.fits", temporary: true, size: 100K }

    - name: catalogue
      for_each: tile
      depends_on: [fit]
      inputs: ["${{ artifacts.CODE.path }}/merge_chunks.py"]
      env: { CATALOGUE: "${{ products.catalogue }}" }
      script:
        - mkdir -p "${CATALOGUE%/*}"
        - python "$CODE/merge_chunks.py" ${{ results.stamps.galaxies }} "$CATALOGUE" chunk-{1..${{ task.fit | length }}}.fits
      products:
        catalogue: { path: "${{ workspace.dir }}/catalogues/${{ unit.id }}.fits", final: true }

    # ---- The whole survey ----

    - name: shear
      depends_on: [catalogue]
      inputs: ["${{ artifacts.CODE.path }}/measure_shear.py", *metacal]
      script: ['python "$CODE/measure_shear.py" "$SPFLOW_UPSTREAM_FILE" | tee shear.json']
      products:
        shear: { path: shear.json, final: true }
