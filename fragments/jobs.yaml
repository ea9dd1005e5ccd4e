# Submits a Slurm job for each stage of each unit instead of holding an allocation. Stages that take a minute or two
# share a job. The defaults keep to Nibi's rules: 1000 jobs a user, and a second between submissions.
include: [slurm.yaml]

variables:
  MAX_JOBS: { value: 800, type: integer, tracked: false }
  SUBMIT_INTERVAL: { value: 1s, type: string, tracked: false }

backends:
  cluster:
    mode: jobs
    max_jobs: ${{ MAX_JOBS }}
    submit_interval: ${{ SUBMIT_INTERVAL }}

workflow:
  tasks:
    - { name: tile_get_images, group: tile_prep }
    - { name: tile_find_exposures, group: tile_prep }

    # Three of these run one after another, and together should fit the three-hour queue.
    - { name: exp_get_images, group: exp_short, timeout: 1h }
    - { name: exp_split, group: exp_short, timeout: 1h }
    - { name: exp_star_cat, group: exp_short }
    - { name: exp_mask, group: exp_short, timeout: 1h }

    - { name: exp_psf, group: exp_fit }
    - { name: exp_persist, group: exp_fit }

    - { name: tile_uncompress, group: tile_gather }
    - { name: tile_merge_headers, group: tile_gather }
    - { name: tile_detect, group: tile_gather }

    # With node_local.yaml, named before or after this file, these two stay in its group.
    - { name: tile_merge_cats, group: "${{ variables.SHAPE_GROUP | default('tile_finish') }}" }
    - { name: tile_make_cat, group: "${{ variables.SHAPE_GROUP | default('tile_finish') }}" }
