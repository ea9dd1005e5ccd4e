# Joins the tiles' catalogues into one FITS table. A failed tile is left out, and added by the run that repairs it.
variables:
  MERGE_CATALOGUES:
    value: "{% if variables.BRANCHES is defined %}echo 'One table cannot hold several shear branches.' >&2; exit 1; {% endif %}${{ HELPER }}/merge-catalogues"
    tracked: false

workflow:
  tasks:
    - name: merge_catalogues
      depends_on: [tile_make_cat]
      allow_failed: true
      env: { MERGED: "${{ products.catalogue }}" }
      script:
        - ${{ MERGE_CATALOGUES }} "$SPFLOW_UPSTREAM_FILE" "$MERGED"
      resources: { cpus: 1, memory: 2000M }
      timeout: 6h
      products:
        catalogue: { path: "${{ PRODUCTS_ROOT }}/final_cat.fits", final: true }
