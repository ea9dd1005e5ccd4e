# Runs a tile's last four stages on one node, with the vignette store on that node's own disk, where ngmix's random
# reads are cheap. The requests are those that upstream measured: with 8 chunks, 8 CPUs and 40000M for 165 minutes.
variables:
  SHAPE_GROUP: { value: tile_shape, tracked: false }
  SHAPE_SHARE: { description: Factor on the four timeouts, value: 1, tracked: false }

workflow:
  tasks:
    - name: tile_vignets
      group: ${{ SHAPE_GROUP }}
      variables:
        SHAPEPIPE_RUN:
          value: ${{ HELPER }}/store-on-node ${{ RUN }} ${{ SHAPEPIPE_RUN }}
          tracked: false
      timeout: ${{ 20 * SHAPE_SHARE }}m
      products:
        run: { path: "${{ group.dir }}/${{ RUN | basename }}" }
        # The store's logs, which the driver reads for its reasons, and links to its files.
        links: { path: "${{ RUN }}", temporary: true, read_by: [tile_ngmix, tile_make_cat], size: 1M }
      probes: { completeness: { reasons: { logs: "${{ RUN }}/*/logs/process*.log" } } }

    - name: tile_ngmix
      group: ${{ SHAPE_GROUP }}
      timeout: ${{ 120 * SHAPE_SHARE }}m

    - name: tile_merge_cats
      group: ${{ SHAPE_GROUP }}
      timeout: ${{ 10 * SHAPE_SHARE }}m

    - name: tile_make_cat
      group: ${{ SHAPE_GROUP }}
      timeout: ${{ 15 * SHAPE_SHARE }}m
